"""Results on standard output. Names from users are always printed as plain text."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samewise.evaluation import table as scores

if TYPE_CHECKING:
    from samewise.data.images import Summary

TIMINGS = {
    "task": ("Task", ""),
    "size": ("Pixels", ""),
    "work": ("Work", ""),
    "through": ("Through", ""),
    "images_per_second": ("Images/s", ",.1f"),
    "seconds": ("Seconds", ".2f"),
    "share_of_ceiling": ("Of ceiling", ".0%"),
    "gigabytes": ("Peak GB", ".1f"),
    "gpu_gigabytes": ("On the GPU", ".1f"),
    "settings": ("Settings", ""),
}


def print_json(facts: dict[str, Any]) -> None:
    print(json.dumps(facts, indent=2))


def print_summary(summary: Summary) -> None:
    rows = [(own.name, f"{own.count:,}", _size(own.smallest), _size(own.largest)) for own in summary.domains]
    _print_table(("Domain", "Images", "Smallest", "Largest"), *rows)
    print(f"\nThe model sees {_size(summary.size)} pixels (height x width), {summary.formats}.")
    if summary.held_out:
        print(f"{summary.held_out:,} validation and test images are left out of training.")
    for name, reason in summary.skipped.items():
        print(f"Skipped {name}: {reason}.")


def print_scores(result: dict[str, Any]) -> None:
    _print_table(*scores.rows(result))
    print("", *scores.remarks(result), sep="\n")


def print_timings(result: dict[str, Any]) -> None:
    machine = result["machine"]
    ceilings = ", ".join(f"{rate / 1e9:,.0f} in {precision}" for precision, rate in machine["ceilings"].items())
    print(f"{machine['name']}, PyTorch {machine['torch']}. Convolution ceiling in GFLOP/s: {ceilings}.\n")
    columns = {key: shown for key, shown in TIMINGS.items() if any(key in row for row in result["rows"])}
    rows = [
        ["" if row.get(key) is None else format(row[key], spec) for key, (_, spec) in columns.items()]
        for row in result["rows"]
    ]
    _print_table([heading for heading, _ in columns.values()], *rows)


def print_model(facts: dict[str, Any]) -> None:
    rows = {
        "Kind": facts["kind"],
        **({"Method": facts["method"]} if "method" in facts else {}),
        **({"Conditions": facts["condition"]} if "condition" in facts else {"Domains": ", ".join(facts["domains"])}),
        "Images": f"{_size(facts['size'])}, {facts['pixels']}",
        "Parameters": f"{facts['parameters']:,}",
    }
    if "mask" in facts:
        verdict = "met" if facts["enough_domains"] else "not met, so the theorem does not guarantee alignment"
        rows |= {
            "Style dimension": f"{facts['style_dimension']} of {facts['latent_dimension']} latents",
            "Mask": " ".join(f"{entry:.2g}" for entry in facts["mask"]),
            "2n+1 domains": f"{facts['domains_needed']} needed, {len(facts['domains'])} present: {verdict}",
        }
    if "levels" in facts:
        rows["dim(z_sp)"] = f"{facts['specific_dimension']:,} of {facts['latent_dimension']:,} latents"
        rows |= {f"  at {_size(level['shape'][1:])}": _level(level) for level in facts["levels"]}
    for label, value in rows.items():
        print(f"{label:<17}{value}")


def _print_table(headings: Sequence[str], *rows: Sequence[str]) -> None:
    # Here, so that `--help` does not wait for them.
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table

    columns = Column(headings[0]), *(Column(heading, justify="right") for heading in headings[1:])
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    # Wide enough for any row, since a narrow terminal would otherwise cut digits off.
    Console(markup=False, emoji=False, width=200 + max(cell_len(row[0]) for row in rows)).print(table)


def _level(level: dict[str, Any]) -> str:
    """A mark for each channel: closed, open in places, or open everywhere."""
    channels, height, width = level["shape"]
    marks = "".join("." if not count else "#" if count == height * width else "+" for count in level["by_channel"])
    return f"{level['specific_dimension']:,} of {channels * height * width:,}".ljust(20) + marks


def _size(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"
