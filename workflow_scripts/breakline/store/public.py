"""The one way out: what is stored, less its secrets. Every table, figure, page and export is made of this."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from breakline.masking import Mask
from breakline.model.records import Record
from breakline.schedulers.caller import caller_variables
from breakline.store.campaigns import frozen, matrix_from
from breakline.store.journal import LogLost, read_log
from breakline.study.matrix import Matrix
from breakline.study.trials import Trial, extreme_trials, trial_at
from breakline.trial.judge.masked import masked_end

_MOST_ROWS_READ = 200


class Public:
    def __init__(self, matrix: Matrix, records: Iterable[Record], folder: Path) -> None:
        self._stored, self.mask = matrix, Mask()
        for settings in matrix.study.layers:
            self.mask.learn_variables(settings.env)
        texts = (text for _, text in matrix.study.texts("command", "build", "container", "pip"))
        for text in (*texts, *matrix.decks.values(), *matrix.job_scripts.values()):
            self.mask.learn_text(text)
        words = [axis for axis in matrix.axes if axis not in matrix.numeric and axis not in matrix.histories]
        for axis in words:
            for value in matrix.columns[axis]:
                self.mask.learn_variables({axis: value})
        # A value may be known for a secret only by where it is put.
        rows = matrix.rows[:_MOST_ROWS_READ] if words else []
        for trial in (each for row in rows for each in extreme_trials(matrix, row)):
            self.mask.learn_variables(trial.env())
            self.mask.learn_text(trial.shell(trial.settings.command))
        # Logs hold what their trials inherited. Those of format 2 do not say where.
        for record in (each for each in records if not self.mask.knows(each.end.secrets)):
            with suppress(LogLost):
                log = read_log(folder, record.start.id, record.end.log, {})
                self.mask.learn_places(log, record.end.secrets)
        self.mask.learn_variables(caller_variables())

    @cached_property
    def matrix(self) -> Matrix:
        stored = frozen(self._stored)
        masked = self.mask.within(stored) | {"folder": stored["folder"]}
        return self._stored if masked == stored else matrix_from(masked, self._stored.name)

    def trial(self, trial: Trial) -> Trial:
        return trial if self.matrix is self._stored else trial_at(self.matrix, self.mask.within(trial.values))

    def record(self, record: Record, trial: Trial | None) -> Record:
        """`trial` is the masked one, which gives the key. A record that no longer belongs has none."""
        start, within = record.start, self.mask.within
        if not trial or self.matrix is not self._stored:
            key = trial.key if trial else start.key
            start = replace(start, key=key, values=within(start.values), inputs=within(start.inputs))
        return Record(record.run, start, masked_end(record.end, self.mask), record.format)
