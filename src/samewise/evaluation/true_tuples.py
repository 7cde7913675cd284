"""Finding out whether a data set's test images are true tuples."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from samewise.data.cache import load_test_pairs
from samewise.data.images import ImageSet
from samewise.errors import SamewiseError
from samewise.evaluation import samples
from samewise.evaluation.metrics import ROWS_TO_TEST, are_related
from samewise.evaluation.options import FEWEST_IMAGES
from samewise.evaluation.samples import Sample
from samewise.evaluation.scorer import Scorer


class TestPairs(NamedTuple):
    images: ImageSet
    tuples: Sample


def find_test_pairs(
    data: Path, training: ImageSet, counts: dict[str, int], seed: int, scorer: Scorer
) -> TestPairs | None:
    """A test split is optional, so whatever is wrong with one is only noted."""
    if not training.summary.held_out:
        return None
    domains = list(counts if len(counts) > 1 else training.rows)
    try:
        test = load_test_pairs(data, training.summary.size, domains)
        return _confirm(test, training, max(*counts.values(), ROWS_TO_TEST), seed, scorer)
    except SamewiseError as reason:
        scorer.findings.notes.append(f"There are no true tuples to compare with. {reason}")
        return None


def _confirm(test: ImageSet, training: ImageSet, count: int, seed: int, scorer: Scorer) -> TestPairs:
    scale, (rows, tuples) = training.summary.format, samples.choose_tuples(test, list(test.rows), count, seed)
    if tuples < FEWEST_IMAGES:
        raise SamewiseError(f"Fewer than {FEWEST_IMAGES} test images have one name in every domain.")
    if test.summary.format.dtype != scale.dtype:
        raise SamewiseError(f"The test images are {test.summary.format} and the training images {scale}.")
    true = samples.from_rows(test, {domain: own[:tuples] for domain, own in rows.items()}, tuples, scale, keep=True)
    # Numbered files have namesakes without being pairs, so the images themselves must show it.
    by_name = np.argsort(next(iter(rows.values()))[: min(tuples, ROWS_TO_TEST)]).tolist()
    first, *others = (scorer.features(true, domain, "test")[by_name] for domain in rows)
    if not all(are_related(first, other) for other in others):
        raise SamewiseError("Test images of one name seem unrelated.")
    return TestPairs(test, true)
