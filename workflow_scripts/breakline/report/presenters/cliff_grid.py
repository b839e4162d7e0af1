"""The cliffs of a grid in words and figures."""

from breakline.kinds.cliff.inquiry import Cliffs
from breakline.kinds.cliff_grid.inquiry import CliffGrid
from breakline.report.presenters.cliff import CoursePresenter
from breakline.report.presenters.grid import GridPresenter


class CliffGridPresenter(CoursePresenter, GridPresenter[Cliffs | CliffGrid]):
    pass


PRESENTER = CliffGridPresenter
