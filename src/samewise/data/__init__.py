"""Images in and out. Nothing here imports torch, so checking data starts quickly."""
