"""The commands and their options."""

import re
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any, NoReturn

from polytomy.answers.questions import EFFECT_SCALES
from polytomy.cli import values
from polytomy.display.tables import FORMATS
from polytomy.errors import PolytomyError
from polytomy.model.coefficients import SCALES
from polytomy.spellings import shell_option
from polytomy.survey.replicated import METHODS
from polytomy.version import __version__

_KINDS = "a CSV, Excel, Parquet, Stata, SPSS, SAS or HDF5 file"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = re.findall(r"--[\w-]+", message) if message.startswith("unrecognized") else []
        message += "".join(
            f". For {word}, write {ours}" for word in unknown if (ours := shell_option(word)) not in (None, word)
        )
        raise PolytomyError(f"{message}. See '{self.prog} --help'.")


def _file(parser: ArgumentParser) -> None:
    file = parser.add_argument_group("reading DATA")
    file.add_argument("--sheet", metavar="NAME", help="of a workbook")
    file.add_argument(
        "--skip",
        action="append",
        metavar="ROW,...",
        help="rows to leave out, as a spreadsheet numbers them; '' keeps all",
    )
    file.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="for numbers such as 1.200: '.' or ','")
    file.add_argument("--encoding", help="of the text, if it is not UTF-8, UTF-16 or Windows-1252")


def _one_file(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_KINDS)
    _data(parser)


def _copies(parser: ArgumentParser) -> None:
    parser.add_argument("data", nargs="+", metavar="DATA", help=f"{_KINDS}; or one for each imputed copy")
    parser.add_argument("--imputations", metavar="COLUMN", help="numbers the imputed copies that one file stacks")
    _data(parser)


def _data(parser: ArgumentParser) -> None:
    _file(parser)
    parser.add_argument(
        "--columns", action="append", metavar="COLUMN,...", help="the only columns to list, or for '.' to stand for"
    )
    repeated: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--labels", metavar="COLUMN:CODE=LABEL,...", help="name codes; others go missing", **repeated)
    parser.add_argument(
        "--missing", metavar="COLUMN=CODE,...", help="codes that mean missing; COLUMN= says none", **repeated
    )


def _survey(parser: ArgumentParser) -> None:
    survey = parser.add_argument_group("survey design")
    survey.add_argument("--weights", metavar="COLUMN", help="sampling weights")
    survey.add_argument("--strata", metavar="COLUMN")
    survey.add_argument("--clusters", metavar="COLUMN", help="primary sampling units")
    survey.add_argument("--population", metavar="COLUMN", help="each stratum's clusters, for the finite correction")
    survey.add_argument("--subset", metavar="EXPRESSION", help="""a true or false column, or such as 'age < 65'""")
    survey.add_argument("--replicates", metavar="PATTERN", help="replicate weights: such as 'PWGTP*', or COLUMN,...")
    survey.add_argument("--method", metavar="METHOD", help=f"of the replicates: {', '.join(METHODS)}")
    survey.add_argument("--rho", type=float, metavar="NUMBER", help="Fay's coefficient")
    survey.add_argument("--replicate-scale", type=values.numbers, metavar="NUMBER,...", help="in place of a method")
    survey.add_argument("--degrees-of-freedom", type=int, metavar="N", help="as the survey's manual states them")


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("formula", metavar="FORMULA", help='such as "vote ~ age + gender"')
    parser.add_argument("--counts", metavar="COLUMN", help="how many times each row occurred")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    _survey(parser)
    prior = parser.add_argument_group("prior")
    prior.add_argument("--prior-intercept", dest="intercept", type=float, metavar="SD", help="default 5")
    prior.add_argument("--prior-slopes", dest="slopes", type=values.slopes, metavar="SD", help="default 5, or 'learn'")
    prior.add_argument("--prior-groups", dest="groups", type=float, metavar="SCALE", help="default 1")
    prior.add_argument("--prior-terms", dest="terms", metavar="JSON", help="such as '{\"age\": 0.05}'")
    switch: dict[str, Any] = {"action": "store_false", "default": None}
    prior.add_argument("--no-standardize", dest="standardize", help="priors hold on the raw columns", **switch)
    prior.add_argument("--no-symmetric", dest="symmetric", help="independent priors against the baseline", **switch)


def _saved(parser: ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FIT.nc", help="a fit saved with --save")


def _fits(parser: ArgumentParser) -> None:
    parser.add_argument("fits", nargs="+", metavar="[NAME=]FIT.nc", help="fits saved with --save")


def _format(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=FORMATS, default="table")


def _intervals(parser: ArgumentParser) -> None:
    _format(parser)
    _level(parser)


def _level(parser: ArgumentParser) -> None:
    parser.add_argument("--level", type=float, default=0.95, help="of the intervals (default 0.95)")
    parser.add_argument("--interval", choices=("hdi", "eti"), default="hdi", help="highest density, or equal tails")


def _coefficients(parser: ArgumentParser) -> None:
    parser.add_argument("--reference", metavar="LABEL", help="the category that log odds are stated against")
    parser.add_argument("--scale", choices=tuple(SCALES), default="log_odds")
    parser.add_argument("--pairs", action="store_true", help="every pair of a node's branches")


def _question(parser: ArgumentParser) -> None:
    explanation = "set a predictor to listed values, or to FIRST:LAST[:STEP]; repeat for a grid"
    parser.add_argument("--at", action="append", default=[], metavar="COLUMN=VALUES", help=explanation)
    parser.add_argument("--plot", metavar="FILE", help="also draw the result, as .png, .pdf or .svg")
    parser.add_argument("--table", metavar="FILE", help="also write it for a paper, as .docx, .xlsx, .tex and the like")
    parser.add_argument("--title", metavar="TEXT", help="of that picture or table")
    parser.add_argument("--sort", nargs="?", const=True, metavar="CATEGORY", help="the picture's rows, largest first")


def _by(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", action="extend", nargs="*", metavar="COLUMN", help="within groups; alone, over all rows"
    )


def _population(parser: ArgumentParser) -> None:
    parser.add_argument("--data", metavar="DATA", help="other rows than the fitted ones")
    _file(parser)
    _by(parser)
    parser.add_argument("--weights", metavar="COLUMN", help="of the rows")


def _combining(parser: ArgumentParser) -> None:
    steps = parser.add_argument_group("working with the answer, in this order")
    steps.add_argument("--select", action="append", default=[], metavar="KEY=VALUES", help="keep these rows")
    steps.add_argument("--sum", metavar="KEY", help="add up the rows that differ only in this key")
    steps.add_argument("--lead", nargs="+", metavar="LABEL", help="one category less another")
    steps.add_argument("--contrast", metavar="KEY", help="each value of this key less the first")
    steps.add_argument("--contrast-pairs", action="store_true", help="every two values instead")
    steps.add_argument("--ratio", action="store_true", help="divide, in --lead or --contrast")
    steps.add_argument("--rank", metavar="KEY", help="add columns for each row's rank, where 1 is the largest")
    steps.add_argument("--above", type=float, metavar="NUMBER", help="add the probability of lying above it")
    steps.add_argument("--below", type=float, metavar="NUMBER", help="or below it")


def build_parser() -> ArgumentParser:
    root = _Parser(prog="polytomy", description="Bayesian regression for outcomes that are categories, ordered or not.")
    root.add_argument("--version", action="version", version=f"polytomy {__version__}")
    commands = root.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, *parts: Callable[[ArgumentParser], None]) -> ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        for part in parts:
            part(parser)
        return parser

    demo = command("demo", "fit party identification in the bundled 1996 election study", _intervals, _coefficients)
    demo.add_argument("--report", metavar="FILE.html", help="default polytomy-demo.html, if plotting is installed")

    fit = command("fit", "fit a model and print its coefficients", _copies, _model, _intervals, _coefficients)
    fit.add_argument(
        "--ordered",
        nargs="*",
        metavar="CATEGORY",
        help="fit a scale: as listed from lowest to highest (Low,Middle,High), or else in the column's order",
    )
    fit.add_argument(
        "--tree",
        metavar="JSON",
        help="""such as '["none", ["a", "b"]]'; a node may be {"branches": [...], "ordered": true, "without": [...]}""",
    )
    choices = fit.add_argument_group("choices among options with attributes")
    choices.add_argument("--task", metavar="COLUMN,...", help="the data is long, and this tells its tasks apart")
    choices.add_argument("--option", metavar="COLUMN", help="names the options of long data")
    choices.add_argument("--wide", action="store_true", help="a row is a task, with columns such as cost.car")
    choices.add_argument(
        "--available", metavar="COLUMN", help="1 where an option was on offer; if wide, such as av.car"
    )
    fit.add_argument("--keep-empty", action="store_true", help="keep declared categories that nobody chose")
    fit.add_argument("--draws", type=int, default=4000, metavar="N", help="the least number kept (default 4000)")
    fit.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    fit.add_argument("--save", metavar="FIT.nc", help="save the fit, for the other commands")
    fit.add_argument("--no-data", action="store_true", help="leave the rows out of the saved fit")
    fit.add_argument("--cache", metavar="FIT.nc", help="reuse this fit if no input has changed")
    fit.add_argument("--report", metavar="FILE.html", help="write a report")

    command("summary", "print a saved fit's coefficients", _saved, _intervals, _coefficients)

    predict = command(
        "predict", "probabilities, by row or averaged", _saved, _question, _population, _intervals, _combining
    )
    predict.add_argument("rows", nargs="?", metavar="DATA", help="the same as --data")
    predict.add_argument("--stacked", action="store_true", help="with --plot, stack the probabilities to 100%%")

    effects = command(
        "effects", "average changes in probability", _saved, _question, _population, _intervals, _combining
    )
    effects.add_argument("variables", nargs="*", metavar="VARIABLE[=FROM,TO|=+STEP]", help="by default, all")
    effects.add_argument("--scale", choices=EFFECT_SCALES, default="difference", help="ratio gives risk ratios")
    effects.add_argument("--pairs", action="store_true", help="compare every two levels")

    crossover = command("crossover", "where two categories are equally likely", _saved, _question, _intervals)
    crossover.add_argument("variable", metavar="VARIABLE")
    crossover.add_argument("--between", nargs="+", metavar="LABEL", help="the two categories")
    crossover.add_argument("--within", nargs="+", metavar="NUMBER", help="the range to search, low then high")

    test = command("test", "whether all of a term's coefficients are zero", _saved, _format)
    test.add_argument("terms", nargs="*", metavar="TERM", help="by default, each one; 'a + b' tests two together")

    command("compare", "rank saved fits by leave-one-out accuracy", _fits, _format)

    table = command("table", "set saved fits side by side, for a paper", _fits)
    table.add_argument("-o", "--output", metavar="FILE", help=".docx, .xlsx, .tex, .html, .md or .txt")
    table.add_argument("--scale", choices=tuple(SCALES), default="log_odds")
    _level(table)
    table.add_argument("--spread", choices=("interval", "sd", "none"), default="interval", help="under each estimate")
    table.add_argument("--reference", metavar="LABEL", help="the category that log odds are stated against")
    table.add_argument("--digits", type=int, metavar="N")
    table.add_argument("--title", default="", metavar="TEXT")

    command("check", "look for faults in a saved fit", _saved, _format)

    report = command("report", "write a saved fit's HTML report", _saved)
    report.add_argument("target", nargs="?", metavar="FILE.html", help="by default, the fit's name with .html")
    report.add_argument("-o", "--output", metavar="FILE.html", help="the same")

    command("columns", "list a file's columns, with their titles and values", _one_file, _format)

    tabulate = command("tabulate", "observed counts and shares", _copies, _by, _survey, _format)
    tabulate.add_argument("outcome", metavar="OUTCOME")
    tabulate.add_argument("--width", type=float, help="bin the first numeric column of --by")
    tabulate.add_argument("--bins", type=values.numbers, metavar="EDGE,...", help="or cut it at these edges")
    tabulate.add_argument("--wide", nargs="?", const=True, default=False, metavar="FIGURE", help="categories across")
    tabulate.add_argument("--level", type=float, help="of design-based intervals; asks for them with --weights alone")

    trees = command("trees", "the probability of each outcome tree", _copies, _model, _format)
    trees.add_argument(
        "--top", type=int, metavar="N", help="how many trees to list (default 10 to read, 250 otherwise)"
    )
    trees.add_argument("--plot", metavar="FILE", help="also draw the leading trees")
    return root
