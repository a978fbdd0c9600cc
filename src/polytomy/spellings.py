"""Arguments as Stata, R and other Python libraries spell them, each with the way to say it here."""

from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature

from polytomy.errors import PolytomyError

WEIGHTS_ADVICE = (
    'For sampling weights, write survey=polytomy.Survey(weights="w"). For a column that says how many times each '
    'row occurred, write counts="n".'
)
_IN_SURVEY = {
    'weights="w"': "weights weight wt pweight pweights pw aweight aweights iweight sample_weight sample_weights "
    "sampling_weights survey_weights var_weights",
    'strata="stratum"': "strata stratum",
    'clusters="psu"': "clusters cluster psu psus id ids cluster_by vce cov_kwds cov_type",
    'population="N"': "population fpc",
    "subset='age >= 18'": "subset subpop subpopulation domain where",
    'replicates="rep*"': "replicates repweights rep_weights repwts replicate_weights "
    "brrweight jkrweight sdrweight bsrweight",
    'method="brr"': "type vcetype",
    'method="fay", rho=0.5': "fay fay_rho",
    "scale=[...]": "rscales multiplier",
    "degrees_of_freedom=30": "degrees_of_freedom df dof degf",
}


def _advice(sentence: str, spellings: str) -> dict[str, str]:
    return dict.fromkeys(spellings.split(), sentence)


def _through(sentence: str) -> dict[str, str]:
    return {word: sentence.format(ours) for ours, words in _IN_SURVEY.items() for word in words.split()}


SURVEY_SPELLINGS = {
    **_through("Write Survey({})."),
    **_advice("Give their inverses, as in Survey(weights='w').", "prob probs"),
    **_advice("Clusters always nest in strata, so leave it out.", "nest"),
    **_advice("Replicates are always compared with the full-sample estimate, so leave it out.", "mse"),
    **_advice("Replicates are always whole weights, not factors, so leave it out.", "combined_weights"),
    **_advice("A lone cluster is always compared with the overall mean, so leave it out.", "singleunit lonely_psu"),
    **_advice("The data goes to fit(), as in fit(formula, data, survey=Survey(...)).", "data variables"),
}
OBSERVED_SPELLINGS = _advice('Shares need only the weights or counts: write weights="w".', "survey design counts")
TABULATE_SPELLINGS = {
    **_advice("Fit the model with choices=, and use fit.tabulate().", "choices"),
    **_advice('Write weights="n".', "counts"),
    **_through("Write survey=polytomy.Survey({})."),
    **_advice("Write survey=polytomy.Survey(weights=..., strata=..., clusters=...).", "design svy svyset svydesign"),
    **_advice('Give a list of the copies as data, or one table and imputations="imp".', "imputation imp imputed mi m"),
}
FIT_SPELLINGS = {
    **TABULATE_SPELLINGS,
    **_advice(WEIGHTS_ADVICE, _IN_SURVEY['weights="w"']),
    **_advice('Write counts="n".', "fweight fweights fw freq freq_weights frequency frequencies count"),
    **_advice('Write survey=polytomy.Survey(clusters="id").', "robust"),
    **_advice(
        'For options with attributes, write choices=polytomy.Choices(task="case", option="alt").',
        "task case chid idx alt alts alternatives option available avail",
    ),
    **_advice('Write reference="Label".', "base baseoutcome basecategory baseline ref reflevel"),
    **_advice(
        "The link is the logit. Two categories give logistic regression, and ordered=True a scale.", "family link"
    ),
}
TREE_SPELLINGS = _advice("Options with attributes stand in one softmax, and have no tree.", "choices")
QUESTION_SPELLINGS = {
    **_advice("Give the rows as data.", "newdata new_data exog"),
    **_advice("Give the groups as by.", "over"),
    **_advice("Leave data out for the fitted copies, or give it a list of as many other copies.", "imputations"),
    **_advice("A fit keeps its own design. Leave data out to use it.", "survey design"),
}


def shell_option(word: str) -> str | None:
    """Ours for a design's option as another tool spells it, such as --clusters for --psu."""
    spelling = word.lstrip("-").replace("-", "_")
    ours = next((ours.partition("=")[0] for ours, words in _IN_SURVEY.items() if spelling in words.split()), None)
    return ours and f"--{'replicate-scale' if ours == 'scale' else ours.replace('_', '-')}"


def advising[**Arguments, Result](
    name: str, spellings: Mapping[str, str]
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a function answer these keywords, where they are not its own, with their advice."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        own = set(signature(function, annotation_format=Format.STRING).parameters)

        @wraps(function)
        def advised(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            for keyword in keywords:
                if keyword not in own and (advice := spellings.get(keyword.lower().replace(".", "_"))):
                    raise PolytomyError(f"{name}() has no argument {keyword!r}. {advice}")
            return function(*arguments, **keywords)

        return advised

    return decorate
