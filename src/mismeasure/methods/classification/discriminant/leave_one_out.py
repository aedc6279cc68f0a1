"""Each row's posteriors from the rule that the other rows give, without a fit for each row."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mismeasure.data.arrays import Floats, Ints
from mismeasure.inference.progress import with_progress
from mismeasure.methods.classification.discriminant.rule import (
    NormalRule,
    RuleProcedure,
    TrainedRule,
    blocks,
)
from mismeasure.methods.classification.discriminant.selection import select
from mismeasure.methods.classification.scatter import SINGULAR, GroupedRows


def leave_one_out(procedure: RuleProcedure, grouped: GroupedRows) -> Floats:
    """Posteriors with the selection repeated for each row. Folds that agree share one fit."""
    assert procedure.stepwise is not None
    rows_choosing = defaultdict(list)
    for row in with_progress(range(len(grouped)), len(grouped), "Repeating the selection"):
        chosen = select(grouped.scatter_without(row), procedure.stepwise, procedure.forced)
        rows_choosing[tuple(chosen.columns.tolist())].append(row)
    posterior = np.empty((len(grouped.counts), len(grouped)))
    fixed = replace(procedure, stepwise=None)
    for columns, rows in rows_choosing.items():
        trained = fixed.train(grouped.columns(np.array(columns, np.intp)))
        posterior[:, rows] = leave_one_out_fixed(fixed, trained, np.array(rows))
    return posterior


def leave_one_out_fixed(
    procedure: RuleProcedure, trained: TrainedRule, rows: Ints | None = None
) -> Floats:
    """Posteriors for fixed variables, by downdating one fit (Sherman–Morrison)."""
    grouped, rule = trained.grouped, trained.rule
    part = slice(None) if rows is None else rows
    downdate = _downdate_linear if rule.is_linear else _downdate_quadratic
    with np.errstate(all="ignore"):
        deviances, share_kept = downdate(rule, grouped, part)
        posterior = rule.posterior_from(deviances)
    # A row that alone gives a group, or a direction's variance, must really be left out.
    everyone = np.arange(len(grouped))
    for place in np.flatnonzero(~(share_kept > SINGULAR)):
        test = everyone == everyone[part][place]
        posterior[:, place] = replace(procedure, stepwise=None).held_out(grouped, test)[:, 0]
    return posterior


def _downdate_linear(
    rule: NormalRule, grouped: GroupedRows, part: slice | Ints
) -> tuple[Floats, Floats]:
    codes, residuals, df = grouped.codes[part], grouped.centred[:, part], grouped.scatter.df
    whitener = rule.whiteners[0] / np.sqrt(df)
    means = (rule.means - rule.priors @ rule.means) @ whitener.T
    leverage, along = np.empty(len(codes)), np.empty((len(means), len(codes)))
    for rows in blocks(len(codes), len(residuals)):
        white = whitener @ residuals[:, rows]
        leverage[rows], along[:, rows] = np.einsum("ji,ji->i", white, white), means @ white
    own = codes, np.arange(len(codes))
    apart = np.array([((means - mean) ** 2).sum(axis=1) for mean in means])
    c, share_kept = _removal(grouped.counts[codes], leverage)
    overlap = leverage + along[own] - along  # of the residual with the offset from each mean
    squares = 2 * overlap - leverage + apart.take(codes, axis=1) + c / share_kept * overlap**2
    squares[own] = c**2 * leverage / share_kept
    return (df - 1) * squares, share_kept


def _downdate_quadratic(
    rule: NormalRule, grouped: GroupedRows, part: slice | Ints
) -> tuple[Floats, Floats]:
    codes = grouped.codes[part]
    own, n = (codes, np.arange(len(codes))), grouped.counts[codes]
    deviances = rule.deviances(grouped.values[:, part])
    log_determinant = rule.log_determinants[codes]
    leverage = (deviances[own] - log_determinant) / (n - 1)
    c, share_kept = _removal(n, leverage)
    log_determinant += np.log(share_kept) + len(rule.columns) * np.log((n - 1) / (n - 2))
    deviances[own] = (n - 2) * c**2 * leverage / share_kept + log_determinant
    return deviances, np.where(n > 2, share_kept, 0)


def _removal(n: Ints, leverage: Floats) -> tuple[Floats, Floats]:
    """n/(n−1), and the share of the scatter matrix's determinant that outlasts the row."""
    c = n / (n - 1)
    return c, 1 - c * leverage
