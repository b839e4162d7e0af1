"""What a row still has to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from breakline.analysis.comparisons import CONFIRMING_RUNS
from breakline.errors import UserError
from breakline.results.row_search import RowSearch
from breakline.results.store import Store
from breakline.study.matrix import Row, Trial, describe_row


@dataclass(frozen=True)
class Pending:
    store: Store
    run: str
    retries: int
    priors: Mapping[str, Any]  # what the baseline found, by position of the row

    def repeats(self, position: int) -> int:
        """A row that differs from the baseline runs a few more times, to show if that was chance."""
        matrix = self.store.matrix
        expected = self.priors.get(str(position), {}).get("outcomes")
        evidence = self.store.evidence(matrix.rows[position]) if expected else []
        differs = any(each.outcome.name not in expected for each in evidence)
        return max(matrix.study.repeats, CONFIRMING_RUNS if differs else 1)

    def _given_up(self, row: Row) -> bool:
        """Each run of the workflow tries afresh, since the user may have mended the cause."""
        latest_first = reversed(self.store.history(row))
        misses = list(
            takewhile(lambda each: not each.is_evidence and each.record["run"] == self.run, latest_first)
        )
        return bool(misses) and (not misses[0].outcome.retry or len(misses) > self.retries)

    def next_trial(self, position: int, search: RowSearch | None) -> Trial | None:
        matrix = self.store.matrix
        row = matrix.rows[position]
        if self._given_up(row):
            return None
        if search:
            values = search.next_values()
            try:
                return None if values is None else matrix.trial(values)
            except ValueError as error:  # at load time only the ends of the range are checked
                raise UserError(f"{matrix.name}: {error} (at {describe_row(values or {})})") from None
        return matrix.trial(row) if len(self.store.evidence(row)) < self.repeats(position) else None
