"""Sets of bins, and scorecards. Both are redacted first, so that no value of an unused column is saved."""

from math import isnan, nan
from typing import Any

from msgspec.structs import asdict

from modelkit.binning.bins import Bins
from modelkit.binning.edits import Edit
from modelkit.binning.options import BinOptions
from modelkit.binning.screening import Candidate, Flag, ScreeningRow
from modelkit.binning.table import Bin, Binning
from modelkit.binning.target import Target
from modelkit.binning.woe import Totals
from modelkit.formulas.evaluation import Functions
from modelkit.persistence.conversion.formulas import (
    load_expression,
    load_notes,
    load_reading,
    load_variable,
    save_expression,
    save_notes,
    save_reading,
    save_variable,
)
from modelkit.persistence.conversion.regressions import load_outcomes, save_outcomes
from modelkit.persistence.schema import scorecards as schema
from modelkit.persistence.schema.values import Number, SavedPart, read_values, write_values
from modelkit.scorecards.card import CardOptions, Change, Coefficient, LeftOut, Scorecard
from modelkit.scorecards.points import Characteristic, Distribution
from modelkit.scorecards.scaling import Scaling


def _save_binning(binning: Binning) -> schema.SavedBinning:
    kind: Any = binning.kind
    return schema.SavedBinning(
        name=binning.name,
        type=kind,
        trend=binning.trend,
        reading=save_reading(binning.reading),
        times=None if binning.times is None else save_variable(binning.times),
        bins=tuple(map(_save_bin, binning.bins)),
    )


def _load_binning(saved: schema.SavedBinning) -> Binning:
    return Binning(
        name=saved.name,
        kind=saved.type,
        trend=saved.trend,
        reading=load_reading(saved.reading),
        times=None if saved.times is None else load_variable(saved.times),
        bins=tuple(map(_load_bin, saved.bins)),
    )


def _save_bin(each: Bin) -> schema.SavedBin:
    return schema.SavedBin(
        role=None if each.role == "values" else each.role,
        range=None if isnan(each.lower) else (each.lower, each.upper),
        levels=write_values(each.levels),
        special=write_values(each.special),
        missing=each.missing,
        count=each.count,
        events=each.events,
        woe=each.woe,
    )


def _load_bin(saved: schema.SavedBin) -> Bin:
    lower, upper = map(float, saved.range or (nan, nan))
    role, levels, special = saved.role or "values", read_values(saved.levels), read_values(saved.special)
    return Bin(role, lower, upper, levels, special, saved.missing, saved.count, saved.events, saved.woe)


def _save_candidate(name: str, candidate: Candidate) -> schema.SavedCandidate:
    options: Any = candidate.options
    flag, figures = candidate.column_flag, candidate.saved_screening
    return schema.SavedCandidate(
        name=name,
        options=schema.SavedBinOptions(
            special=write_values(options.special),
            trend=options.trend,
            max_bins=options.max_bins,
            min_bins=options.min_bins,
            min_share=options.min_share,
            min_events=options.min_events,
            candidates=options.candidates,
            objective=options.objective,
        ),
        flag=None if flag is None else schema.SavedFlag(name=flag.word, reason=save_notes([flag.reason])[0]),
        screening=None if figures is None else schema.SavedScreening(**figures._asdict()),
        prebins=None if candidate.prebins is None else _save_binning(candidate.prebins),
    )


def _load_candidate(saved: schema.SavedCandidate, binning: schema.SavedBinning | None) -> Candidate:
    flag, options = saved.flag, asdict(saved.options)
    options["special"] = read_values(saved.options.special)
    return Candidate(
        options=BinOptions(**options),
        prebins=None if saved.prebins is None else _load_binning(saved.prebins),
        binning=None if binning is None else _load_binning(binning),
        column_flag=None if flag is None else Flag(flag.name, *load_notes([flag.reason])),
        saved_screening=None if saved.screening is None else _load_row(ScreeningRow, saved.screening),
    )


def _load_row(kind: Any, saved: SavedPart) -> Any:
    """A row of one of the manual's tables, whose columns are its keys in the file too."""
    types = type(saved).__annotations__
    return kind(**{name: float(v) if types[name] == Number else v for name, v in asdict(saved).items()})


def _save_edit(edit: Any) -> schema.SavedEdit:
    values, redacted = write_values(edit.values), edit.is_redacted
    return schema.SavedEdit(variable=edit.variable, action=edit.action, values=values, why=edit.why, redacted=redacted)


def _save_bins_training(bins: Bins) -> schema.BinsTraining:
    return schema.BinsTraining(
        formula=bins.formula,
        response=save_expression(bins._target.response),
        classes=save_outcomes(bins._target.outcomes),
        weights=bins._target.weights,
        n=bins._totals.n,
        events=bins._totals.events,
        smoothing=bins.smoothing,
        candidates=tuple(_save_candidate(name, each) for name, each in bins._candidates.items()),
        edits=tuple(map(_save_edit, bins._edits)),
        fingerprint=bins._saved_fingerprint,
        notes=save_notes(bins._row_notes),
    )


def _load_bins(binnings: tuple[schema.SavedBinning, ...], saved: schema.BinsTraining) -> Bins:
    by_name = {each.name: each for each in binnings}
    return Bins(
        formula=saved.formula,
        _target=Target(load_expression(saved.response, None, {}), load_outcomes(saved.classes), saved.weights),
        _totals=Totals(saved.n, saved.events),
        smoothing=saved.smoothing,
        _candidates={each.name: _load_candidate(each, by_name.get(each.name)) for each in saved.candidates},
        _edits=tuple(Edit(e.variable, e.action, read_values(e.values), e.why, e.redacted) for e in saved.edits),
        _row_notes=load_notes(saved.notes),
        _saved_fingerprint=saved.fingerprint,
    )


def save_bins(bins: Bins) -> schema.BinsFile:
    bins = bins.redacted()
    model = schema.BinsModel(variables=tuple(map(_save_binning, bins._binnings)))
    return schema.BinsFile(model=model, training=_save_bins_training(bins))


def load_bins(saved: schema.BinsFile, _: Functions) -> Bins:
    return _load_bins(saved.model.variables, saved.training)


def _save_characteristic(each: Characteristic) -> schema.SavedCharacteristic:
    return schema.SavedCharacteristic(
        binning=_save_binning(each.binning),
        points=tuple(None if isnan(points) else points for points in each.points),
        reasons=each.reasons,
        baseline=each.baseline,
    )


def _load_characteristic(saved: schema.SavedCharacteristic) -> Characteristic:
    return Characteristic(
        binning=_load_binning(saved.binning),
        points=tuple(nan if points is None else points for points in saved.points),
        reasons=saved.reasons,
        baseline=saved.baseline,
    )


def save_scorecard(card: Any) -> schema.ScorecardFile:
    card = card.redacted()
    options, scaling, scores = card._options, card.scaling, card._distribution
    model = schema.ScorecardModel(
        characteristics=tuple(map(_save_characteristic, card._characteristics)),
        scaling=schema.SavedScaling(
            points=scaling.points, odds=scaling.odds, pdo=scaling.pdo, decimals=scaling.decimals
        ),
        unseen=options.unseen,
    )
    training = schema.ScorecardTraining(
        formula=card.formula,
        options=schema.SavedCardOptions(
            method=options.method,
            keep=options.keep,
            max_terms=options.max_terms,
            min_iv=options.min_iv,
            criterion=options.criterion,
            log_odds_correction=options.correction,
            baseline=card._baseline,
            cutoff=card._cutoff,
        ),
        distribution=schema.SavedDistribution(
            scores=scores.scores,
            counts=scores.rows,
            events=scores.events,
            good_points=scores.good_points,
            bad_points=scores.bad_points,
        ),
        bins=tuple(map(_save_binning, card.bins._binnings)),
        binning=_save_bins_training(card.bins),
        left_out=tuple(schema.SavedLeftOut(**row._asdict()) for row in card._omissions),
        reject_inference=tuple(schema.SavedRejectChange(**row._asdict()) for row in card._inferred),
        notes=save_notes(card._model_notes),
    )
    inference = schema.ScorecardInference(
        coefficients=tuple(schema.SavedCoefficient(**row._asdict()) for row in card._terms)
    )
    return schema.ScorecardFile(model=model, inference=inference, training=training)


def load_scorecard(saved: schema.ScorecardFile, _: Functions) -> Scorecard:
    model, training, options, scores = saved.model, saved.training, saved.training.options, saved.training.distribution
    return Scorecard(
        formula=training.formula,
        _characteristics=tuple(map(_load_characteristic, model.characteristics)),
        _options=CardOptions(
            method=options.method,
            scaling=Scaling(**asdict(model.scaling)),
            unseen=model.unseen,
            keep=options.keep,
            max_terms=options.max_terms,
            min_iv=options.min_iv,
            criterion=options.criterion,
            correction=options.log_odds_correction,
        ),
        _distribution=Distribution(scores.scores, scores.counts, scores.events, scores.good_points, scores.bad_points),
        bins=_load_bins(training.bins, training.binning),
        _terms=tuple(_load_row(Coefficient, row) for row in saved.inference.coefficients),
        _omissions=tuple(_load_row(LeftOut, row) for row in training.left_out),
        _model_notes=load_notes(training.notes),
        _baseline=options.baseline,
        _cutoff=options.cutoff,
        _inferred=tuple(_load_row(Change, row) for row in training.reject_inference),
    )
