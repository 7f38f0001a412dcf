"""The tolerances, each with its reason.

One that decides whether an answer is accepted is a share of the terms of the quantity that it judges, or a
cap in the model's own units. None is made of estimated sizes, so a badly scaled program can lose an answer
but cannot make a wrong one pass.
"""

import sys

EPSILON, TINY = sys.float_info.epsilon, sys.float_info.min  # the spacing of floats at 1, and the least one

# What floating point leaves of a long sum, as a share of its terms. An equation that holds this closely
# holds exactly for coefficients that differ from ours in their last two digits.
ROUND_OFF = 128 * EPSILON

# A ray's gain, or the contradiction that proves a program infeasible, must exceed this share of its terms.
CLEAR_OF_ROUND_OFF = 16 * ROUND_OFF

# `optimal` promises the optimum to this relative error.
GAP = 1e-6

# A relative error says nothing near zero. There the gap is measured against this share of the objective's
# terms instead, but never against more than the cap, since terms that cancel can have any size.
GAP_FLOOR, GAP_FLOOR_CAP = 1e-3, 0.1

# A curved or worst-case constraint may be missed by this share of its terms, which is what solvers reach.
# The cap keeps an offset or an outlier among the terms from excusing a real violation.
FEASIBILITY, FEASIBILITY_CAP = 1e-7, 1e-6

# An event's margin within this share of its own terms at a sample is a tie.
TIE = EPSILON

# How far a margin is kept from a tie where all its terms vanish. Its root is the least floor of a gap.
LEAST_CLEARANCE = 1e-150

# The floor of a divisor that may be 0. The square of its reciprocal is still a float.
LEAST_DIVISOR = 1e-100

# What solvers are asked for, in the scaled program. The gap leaves room for the check's own losses, and the
# feasibility is about the least that a simplex method reaches.
SOLVER_GAP, SOLVER_FEASIBILITY = GAP / 10, 1e-9

# The least coefficient that HiGHS can be told to keep. It drops smaller ones.
LEAST_COEFFICIENT = 1e-12

# In a scaled program, a solver's value of this size may stand for zero. This only suggests other answers
# to check, and decides nothing.
SOLVER_NOISE = 1e-7

# A solver cannot tell a weight, a mass or a move below this share of its total from zero.
FAINT = 1e-8

# A mean of this many standard deviations is an offset: it starts to cost digits, and so is taken out.
OFFSET_RATIO = 50
