"""What the experiments share: running jobs side by side, and printing tables."""

import multiprocessing
import operator
from statistics import fmean

import torch


def run_all(calls, jobs):
    """Each on one thread, so that results do not depend on how many run at once."""
    with multiprocessing.get_context("spawn").Pool(jobs, torch.set_num_threads, (1,)) as pool:
        return list(pool.imap(operator.call, calls))


def mean_and_range(values, digits):
    if not values:
        return ""
    low, mean, high = (f"{value:.{digits}f}" for value in (min(values), fmean(values), max(values)))
    return mean if low == high else f"{mean} ({low} to {high})"


def markdown_table(headings, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) + "\n"
