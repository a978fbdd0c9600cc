"""One function for each command. Each returns whether the fit that it rests on has converged."""

import os
import warnings
from argparse import Namespace
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polytomy
from polytomy.answers.tabulation import binning, tabulate_data, widened
from polytomy.arguments import pair
from polytomy.cli import values
from polytomy.cli.output import (
    attempt_all,
    check_picture,
    check_targets,
    show_estimates,
    show_fit,
    show_table,
    tell,
    write_picture,
    write_report,
)
from polytomy.data.files import File
from polytomy.data.loading import read_file
from polytomy.data.recoding import Recoding
from polytomy.display import text
from polytomy.errors import PolytomyError, require

_DEMO_FORMULA = "party ~ conservatism + age + education + income"


def demo(options: Namespace) -> bool:
    result = polytomy.fit(_DEMO_FORMULA, polytomy.datasets.anes96())
    show_fit(result, options)
    if options.report or (find_spec("matplotlib") and os.access(".", os.W_OK)):
        write_report(result, options.report or "polytomy-demo.html")
    elif not find_spec("matplotlib"):
        tell('For a report with pictures, run: pip install "polytomy[plot]"')
    return result.converged


def fit(options: Namespace) -> bool:
    check_targets(options.data, [options.save, options.report], options.cache)
    if options.save:
        require("h5netcdf", "save", "--save")
    if options.report:
        require("matplotlib", "plot", "--report")
    result = polytomy.fit(
        options.formula,
        _copies(options),
        tree=values.tree(options.tree),
        ordered=values.order(options.ordered),
        reference=options.reference,
        draws=options.draws,
        cache=options.cache,
        device=options.device,
        keep_empty=options.keep_empty,
        choices=_choices(options),
        **_model_arguments(options),
    )
    attempt_all(
        lambda: result.save(options.save, data=not options.no_data) if options.save else None,
        lambda: show_fit(result, options),
        lambda: write_report(result, options.report) if options.report else None,
    )
    return result.converged


def summary(options: Namespace) -> bool:
    result = polytomy.load(options.fit)
    show_fit(result, options)
    return result.converged


def predict(options: Namespace) -> bool:
    if options.stacked and not options.plot:
        raise PolytomyError("--stacked is a way to draw the result. Give --plot FILE too.")
    result = _loaded(options)
    estimates = result.predict(
        _file(options, options.rows or options.data), _at(result, options), values.listed(options.by), options.weights
    )
    return show_estimates(result, _worked_on(estimates, options), options)


def effects(options: Namespace) -> bool:
    result, variables = _loaded(options), values.changes(options.variables)
    data, at, by = _file(options, options.data), _at(result, options), values.listed(options.by)
    estimates = result.effects(variables, data, at, by, options.weights, options.scale, options.pairs)
    return show_estimates(result, _worked_on(estimates, options), options)


def crossover(options: Namespace) -> bool:
    result, between = _loaded(options), values.listed(options.between)
    within: Any = values.listed(options.within)
    return show_estimates(result, result.crossover(options.variable, between, _at(result, options), within), options)


def test(options: Namespace) -> bool:
    result = polytomy.load(options.fit)
    with warnings.catch_warnings(action="ignore"):  # the notes say the same
        table = result.test(options.terms or None)
    show_table(table, table.attrs["notes"], options)
    return result.converged


def compare(options: Namespace) -> bool:
    fits = {name: polytomy.load(path) for name, path in values.named_paths(options.fits).items()}
    ranked = polytomy.compare(fits)
    show_table(ranked, ranked.attrs["notes"], options)
    return all(own.converged for own in fits.values())


def table(options: Namespace) -> bool:
    paths, spread = values.named_paths(options.fits), None if options.spread == "none" else options.spread
    check_targets(list(paths.values()), [options.output])
    fits = {name: polytomy.load(path) for name, path in paths.items()}
    asked = {name: getattr(options, name) for name in ("reference", "level", "interval", "digits", "title")}
    made = polytomy.table(fits, options.scale, spread=spread, **asked)
    if options.output:
        made.save(options.output)
        tell(f"Wrote {options.output}")
    else:
        print(made)
    return all(own.converged for own in fits.values())


def check(options: Namespace) -> bool:
    result = polytomy.load(options.fit)
    checked = result.check()
    if options.format == "table":
        print(checked)
    else:
        show_table(checked.shares, [*checked.findings, *checked.remarks], options)
    return result.converged


def report(options: Namespace) -> bool:
    result = polytomy.load(options.fit)
    target = options.output or options.target or str(Path(options.fit).with_suffix(".html"))
    check_targets([options.fit], [target])
    write_report(result, target)
    return result.converged


def tabulate(options: Namespace) -> bool:
    recoding, by = Recoding.of(**_recoding(options)), values.listed(options.by)
    survey, weights, level = _survey(options), None, options.level
    if level is None and options.weights and survey == polytomy.Survey(options.weights):
        survey, weights = None, options.weights  # which may be counts, and so say nothing of sampling error
    elif level is not None and survey is None:
        raise PolytomyError("--level is that of design-based intervals. Give a design, such as --weights COLUMN.")
    data, outcome = _copies(options), options.outcome
    cut = binning(options.width, options.bins)
    table = tabulate_data(data, outcome, by, cut, weights, recoding, survey, options.imputations, level)
    table = widened(text.keyed(table, list(table.columns).index("outcome") + 1), options.wide)
    if options.format == "table" and (named := text.title_lines(table.attrs["titles"], table.attrs["titles"])):
        print(text.Page([named]).text(), end="\n\n")
    show_table(table, table.attrs["notes"], options)
    return True


def columns(options: Namespace) -> bool:
    frame = read_file(_file(options, options.data), Recoding.of(**_recoding(options)))
    show_table(text.codebook(frame), frame.attrs["notes"], options)
    return True


def trees(options: Namespace) -> bool:
    check_picture(options, options.data)
    top = (10 if options.format == "table" else 250) if options.top is None else options.top
    table = polytomy.search_trees(options.formula, _copies(options), top=top, **_model_arguments(options))
    show_table(table, table.attrs["notes"], options)
    if options.plot:
        write_picture(polytomy.plot_trees(table), options.plot)
    return True


def _file(options: Namespace, path: str | None) -> Any:
    skip = None if options.skip is None else [row for text in options.skip for row in values.rows(text)]
    if path is None:
        if (options.sheet, skip, options.decimal, options.encoding) != (None,) * 4:
            raise PolytomyError("--sheet, --skip, --decimal and --encoding describe a data file, and none was given.")
        return None
    chosen = vars(options).get("columns") and [name for text in options.columns for name in values.items(text)]
    return File.of(path, chosen, options.sheet, skip, options.decimal, options.encoding)


def _copies(options: Namespace) -> Any:
    files = [_file(options, path) for path in options.data]
    return files if files[1:] else files[0]


def _recoding(options: Namespace) -> dict[str, Any]:
    return {
        "labels": values.labels(options.labels),
        "missing": values.missing(options.missing),
        "encoding": options.encoding,
    }


def _built(kind: type, named: dict[str, Any]) -> Any:
    given = {field.name: named[field.name] for field in fields(kind) if named[field.name] is not None}
    return kind(**given) if given else None


def _survey(options: Namespace) -> polytomy.Survey | None:
    replicates = options.replicates
    if replicates is not None and "," in replicates:
        replicates = values.items(replicates)
    return _built(polytomy.Survey, vars(options) | {"replicates": replicates, "scale": options.replicate_scale})


def _choices(options: Namespace) -> polytomy.Choices | None:
    if options.wide and options.task is not None:
        raise PolytomyError("--wide and --task cannot be combined: --task is for data with a row for each option.")
    if not options.wide and options.task is options.option is options.available is None:
        return None
    return polytomy.Choices(options.task and values.items(options.task), options.option, options.available)


def _model_arguments(options: Namespace) -> dict[str, Any]:
    terms = options.terms and values.term_priors(options.terms)
    chosen = {
        "prior": _built(polytomy.Prior, vars(options) | {"terms": terms}),
        "survey": _survey(options),
        "seed": options.seed,
    }
    return chosen | {"counts": options.counts, "imputations": options.imputations} | _recoding(options)


def _loaded(options: Namespace) -> polytomy.Fit:
    check_picture(options, [options.fit, vars(options).get("data"), vars(options).get("rows")])
    return polytomy.load(options.fit)


def _at(result: polytomy.Fit, options: Namespace) -> dict[str, list[Any]] | None:
    model = result._fitted.model
    names = [*model.variables, *(model.options.settings if model.options else ())]
    numeric = {name for name in names if model.variables[model.source(name)].levels is None}
    return values.settings(options.at, numeric) or None


def _worked_on(estimates: polytomy.Estimates, options: Namespace) -> polytomy.Estimates:
    if options.contrast is None and (options.contrast_pairs or (options.ratio and not options.lead)):
        raise PolytomyError("--contrast-pairs needs --contrast, and --ratio needs that or --lead.")
    estimates = estimates.select(**values.selections(options.select)) if options.select else estimates
    estimates = estimates.sum(options.sum) if options.sum else estimates
    if options.lead:
        one, other = (estimates.select(outcome=own) for own in pair("--lead", values.listed(options.lead)))
        estimates = one / other if options.ratio else one - other
    if options.contrast:
        scale = "ratio" if options.ratio else "difference"
        estimates = estimates.contrast(options.contrast, options.contrast_pairs, scale)
    return estimates
