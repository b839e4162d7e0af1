"""Which kind of inquiry a study asks for."""

from breakline.engine.inquiry import Inquiry
from breakline.engine.row_cliff import RowCliff
from breakline.engine.row_frontier import RowFrontier
from breakline.engine.row_search import RowSearch
from breakline.engine.row_shrink import RowShrink
from breakline.engine.row_versions import RowVersions
from breakline.model.boundaries import Row
from breakline.store.store import Store


def inquiry_of(store: Store, row: Row, run: str = "") -> Inquiry:
    """For a study with free axes."""
    matrix = store.matrix
    if matrix.searched:
        return (RowCliff if matrix.study.cliff else RowSearch)(store, row, run)
    return (RowShrink if matrix.study.shrink else RowVersions if matrix.bisected else RowFrontier)(
        store, row, run
    )
