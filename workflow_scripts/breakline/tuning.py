"""The numbers that were tuned, each under the benchmark that set it. Run that one after a change."""

import math

# What a search spends. `benchmarks/node_hours.py` set these, against `search_trials.py --cost linear`.
SHARE_FOR_CHECKS = 0.54  # Checks may cost this share of doubling, bisecting and repeating both sides.
SHARE_ON_A_LANDMARK = 0.3  # Chance seldom ends a search on a power of two, so less will do there.
TRIALS_AT_THE_TOP = 1.9  # Where nothing fails, checks may cost so many trials at the top.
LEAST_WITHOUT_A_BOUNDARY = 1500  # So many node-seconds are always spent where nothing fails.
LEAST_AT_A_BOUNDARY = 600  # Checks may always cost so many node-seconds.
TRIFLE = 1 / 16  # A check below this share of a trial at the boundary is always made.
FAR_MORE_EXPENSIVE = 40  # One end of a bracket may cost so many times the other.
SHARE_BESIDE_THE_CHEAP_END = 0.1  # It is then cut at this share. Less would take too many trials.
STRIDE_AMONG_PASSES = 2.8  # A climb takes at most so many octaves at once, which leaves no gap to fill.
STRIDE_AMONG_FAILURES = 4  # It takes at most so many while trials fail.
SHORTEST_STRIDE = 0.55  # It takes at least so many.
ROOM_FOR_CHECKS = 0.3  # It goes so many octaves beyond a sharp boundary.
ROOM_FOR_A_PATTERN = 1  # It goes so many beyond the first failure of a pattern.
CHEAPER_OTHER_VALUES = 29  # It also tries odd and aligned values that are so many times smaller.
POINTED_TO_A_POWER = 0.17  # A power of two is tried once its bracket has shrunk to so many octaves.
POINTED_TO_AN_OVERFLOW = 0.33  # An overflow is tried from so many.
TIMES_A_FAILURE = 2  # A trial that is ended early gets so many times the seconds of a failure.
SECONDS_TO_START = 2.0  # It gets so many seconds more.
CLOSE_TO_A_LIMIT = 0.03  # A peak within this share of the memory limit may have passed by luck.
LEAST_SCATTER = 0.004  # Such peaks are taken to vary by at least this share of the limit.
LUCKY_HEADROOM = 6  # A pass may be luck if it left less than so many times the scatter free.
RUNS_AGAINST_LUCK = 5  # It then runs so often in all.
TIMES_THE_SCATTER = 2  # A value is safe if its runs leave so many times their scatter free.

# What a search believes. `benchmarks/search_trials.py` set these.
# Checks lie so far from a boundary, on its failing side or, if negative, its passing side. Whole numbers
# count widths of the bracket, and expose a limit that varies from run to run. Fractions are shares of the
# value, and expose a ragged zone. Where trials are expensive, only the first ones are paid for.
CHECK_DISTANCES = (3, -0.013, -6, 0.017, -0.026, 11, 0.07, -0.043, 0.009, -13, -1)
CHECKS_ON_A_LANDMARK = 8  # So many of them are made at a power of two.
CHECKS_AS_EXPECTED = 4  # So many are made where the baseline had the same boundary.
DOUBTED_AFTER = 7  # A failure seen once runs again after so many passes on the way to it.
PASSES_FOR_A_SOLE_FAILURE = 20  # It takes so many to discount what may be all that a rare race shows.
# A ragged zone thins out towards its edges. Each pair has a share of its width, and the values that must
# agree between half that distance and all of it.
ZONE_MARGINS = ((2, 2), (1, 3), (1 / 2, 12), (1 / 4, 16), (1 / 8, 8), (1 / 16, 4), (1 / 32, 2))
LOG_ODDS_FOR_A_RISE = math.log(4)  # From these odds on, the rate of failure is said to rise.
LOG_ODDS_FOR_A_WINDOW = math.log(200)  # From these on, passes at both ends are no luck.
RATES_OF_ACCIDENTS = (0.01, 0.04, 0.1)  # Accidents are taken to strike at one of these rates.
LANDMARK_WEIGHT = 0.25  # The prior of an onset gives this weight to the powers of two.

# Rare failures beside a boundary. The programs of `tests/search/test_chance.py` set these.
# So many runs look for accidents elsewhere. They meet one of a 5% rate in 19 searches of 20.
RUNS_FAR_FROM_STRAYS = 59
# Each pair has a distance before a band, in its widths, and the runs that must pass from a quarter of it on.
BAND_MARGINS = ((16, 4), (4, 6), (1, 6))

# Shrinks. `benchmarks/shrink_trials.py` set these.
SHRINK_STRIDE = 2.85  # A setting is approached from below by so many octaves.
SHRINK_NEAREST_GAP = 0.3  # So many octaves stay untried just below the smallest case.
SUSPICIOUS_STREAK = 6  # After so many passes, the current case may have failed by accident.

# Frontiers. `benchmarks/frontier_trials.py` set these.
FRONTIER_TRIALS = 150  # A survey takes so many for each axis beyond the first.
ROUGH_CROSSING = 0.06  # A surface without a law has crossings of this relative width.
LAWLESS_LINES = 3  # After so many lines that fit no law, none is sought.
SPARE_CROSSINGS = 3  # A law needs so many crossings beyond its constants.
BITS_A_CONSTANT = 7  # It must explain so many bits for each constant that was fitted.

# Suspects. `benchmarks/culprit_trials.py` set these.
PASSES_PER_ACCIDENT = 2  # A set with more passes for each failure may have failed by accident.
RUNS_OF_A_SOLE_FAILURE = 24  # A set runs so often if it has failed and nothing explains that.

# Cliffs. `benchmarks/cliff_trials.py` set these.
JUMP_IN_NOISES = 3.5  # A jump must be so many times the noise.
SHARE_OF_A_JUMP = 0.6  # One half of a gap must hold this share, or else the rise is spread over it.

# Workarounds. `benchmarks/cure_trials.py` set these.
CURED_BY_LUCK = 0.003  # All runs of a cure for a steady failure may pass by luck at most so often.
CURED_BY_LUCK_IN_A_RACE = 0.0002  # This holds for a failure by chance.
RISK_ON_THE_WAY = 0.25  # On the way to a cure, a set may pass by luck so often.
RISK_ON_THE_WAY_IN_A_RACE = 0.04  # This holds for a failure by chance.

# Compared runs. `benchmarks/output_pairs.py` set these.
SMOOTH_LEAP = 2  # A smooth difference may rise by so many decades from one output to the next.
KICK = 4  # It may rise by so many where a particle crosses a cut-off in one run only.
SPREAD_OF_ROUND_OFF = 30  # Round-off may show so much larger in one field than in another.
MOVES_A_COUNT = 1e-7  # From this size on, round-off may change whole numbers too.
SATURATED = 1e-4  # Chaos does not stop growing below this size.
