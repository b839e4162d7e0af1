"""Lets Snakemake's errors through `--quiet all`, which would hide even a refused job."""

import logging
import re
from typing import Any

from breakline.workflow.terminal import say

# The summary says these better.
_REDUNDANT = re.compile(r"Exiting because a|At least one job did not|Error in rule gate\b|workflow'? gate ")


class _Errors(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if not _REDUNDANT.search(text):
            say(text)


def _is_news(record: logging.LogRecord) -> bool:
    """The gate has said why it fails, so its command line and its stack add nothing."""
    return getattr(record, "rule_name", "") != "gate" and not re.search(
        r"workflow'? gate ", record.getMessage()
    )


def show_errors(workflow: Any) -> None:
    from snakemake.logging import DefaultFormatter, logger

    logger.addFilter(_is_news)
    if any(level.name == "ALL" for level in workflow.output_settings.quiet or ()):
        handler = _Errors(logging.ERROR)
        handler.setFormatter(DefaultFormatter())
        logger.addHandler(handler)
