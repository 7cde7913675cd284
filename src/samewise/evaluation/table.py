"""An evaluation's result in words, for the terminal and the report alike."""

from typing import Any

OVERALL = "Overall (mean)"
PUBLISHED_COUNT = 50_000


def rows(result: dict[str, Any]) -> list[list[str]]:
    """Headings, a row per domain or pair of domains, and their mean. A flow has a row per score."""
    if "crps" in result:
        return _flow_rows(result)
    labels = {
        "frechet": _frechet_label(result),
        "frechet_reference": "by reference",
        "kid": "KID",
        "precision": "Precision",
        "recall": "Recall",
        "lpips": "LPIPS",
        "lpips_reference": "by reference",
        "dipd": "DIPD",
        "shared_content": "Shared",
        "counterpart_error": "Error",
    }
    keys = [key for key in labels if key in result]
    parts = *(result.get("pairs") or result["domains"]).items(), (OVERALL, result)
    body = [[name.replace("/", " to "), *(_cell(own, key) for key in keys)] for name, own in parts]
    return [["Translation" if "pairs" in result else "Domain", *(labels[key] for key in keys)], *body]


def remarks(result: dict[str, Any]) -> list[str]:
    """The scores that no single domain has, what to compare the others with, and the protocol."""
    label, protocol = _frechet_label(result), result["protocol"]
    features, (height, width), each = protocol["features"], protocol["size"], "" if "crps" in result else " a domain"
    sentences = {
        "pooled_frechet": f"{label} of all domains pooled: {{:.2f}}.",
        "joint_frechet": f"Joint-{label} against {protocol.get('joint_tuples', 0):,} true tuples: {{:.2f}}.",
        "lpips_real": "LPIPS is the variety within a domain; real images have {:.3f}.",
        "dipd_unrelated": "DIPD is the distance within a tuple; unrelated images have {:.3f}.",
        "dipd_true": "True tuples have a DIPD of {:.3f}.",
        "shared_content": "Shared is 1 where a domain's real content is like the others', and 0 where it is unlike.",
        "counterpart_error": "Error is against a test image's true counterpart; 0 is exact and 1 is chance.",
        "projection_error": "Finding the test image itself in the model leaves an error of {:.3f}.",
    }
    if "pairs" in result:
        sentences["lpips"] = "LPIPS is the variety among one input's outputs, for random styles and for references."
        sentences["dipd_unrelated"] = "DIPD is the distance from input to output; unrelated images have {:.3f}."
    if "crps" in result:
        sentences = {
            "frechet_real": "Real is held-out targets, scored as the samples are; the closer to it, the better.",
            "chance_error": "Errors are of a network that reads the condition; chance is {:.3f}.",
            "invariant_probe_error": "The invariant part should leave it at chance.",
        }
    return [
        *(sentence.format(result[key]) for key, sentence in sentences.items() if key in result),
        f"Protocol: {_counts(protocol['generated'])} generated and {_counts(protocol['real'])} real images{each}, "
        f"at {height}x{width}; seed {protocol['seed']}; features of {features['network']} ({features['weights']}) "
        f"at {features['input'][0]}x{features['input'][1]}, {features['resizing']}.",
        *_caveat(protocol),
        *result["notes"],
    ]


def _flow_rows(result: dict[str, Any]) -> list[list[str]]:
    labels = {
        "frechet": _frechet_label(result),
        "kid": "KID",
        "precision": "Precision",
        "recall": "Recall",
        "lpips": "LPIPS",
        "c_lpips": "c-LPIPS",
        "crps": "CRPS",
        "condition_error": "Error from a target",
        "specific_probe_error": "Error from the specific part",
        "invariant_probe_error": "Error from the invariant part",
        "specific_dimension": "Specific dimension",
        "bits_per_dimension": "Bits per dimension",
        "shuffled_gap": "Nats lost with another condition",
    }
    body = [[label, _cell(result, key), _cell(result, f"{key}_real")] for key, label in labels.items() if key in result]
    return [["Score", "Model", "Real"], *body]


def _caveat(protocol: dict[str, Any]) -> list[str]:
    if not protocol["features"]["standard_fid"]:
        return ["These distances do not compare with published FID."]
    if sum(protocol["generated"].values()) < PUBLISHED_COUNT:
        return [f"Published FID pools {PUBLISHED_COUNT:,} generated images; fewer give a higher figure."]
    return []


def _frechet_label(result: dict[str, Any]) -> str:
    return "FID" if result["protocol"]["features"]["standard_fid"] else "Frechet"


def _cell(scores: dict[str, Any], key: str) -> str:
    if key not in scores:
        return ""
    if key == "specific_dimension":
        return f"{scores[key]:,}"
    if key.startswith("crps"):  # in the data's own units, of any size
        return f"{scores[key]:.4g}"
    if key == "kid":
        decimals = 4 if scores["kid_error"] < 0.01 else 2
        return f"{scores['kid']:.{decimals}f} ±{scores['kid_error']:.{decimals}f}"
    return f"{scores[key]:.{2 if key.startswith('frechet') else 3}f}"


def _counts(counts: dict[str, int]) -> str:
    fewest, most = min(counts.values()), max(counts.values())
    return f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
