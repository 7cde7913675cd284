"""`samewise studio`: a page for each kind of model, and one for a run in progress."""
