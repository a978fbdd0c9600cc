"""The migration from format version 1, which releases 0.1.0 and 0.2.0 wrote.

Version 1 did not say how its sampler's columns were scaled. But it also held the draws on the data's scale, for ArviZ,
and those are taken instead. Its group terms were all independent, whether written with | or ||.
"""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from polytomy.model.formula.parser import parse_formula
from polytomy.model.formula.terms import Formula
from polytomy.model.model import Model
from polytomy.model.scales import scale_names
from polytomy.storage import stored_index
from polytomy.storage.draws_schema import Arrays, blocks_of
from polytomy.storage.model_schema import Plain, describe_formula, read_model
from polytomy.storage.schema import Contents

_KEPT_FROM_THE_RUN = ("seed", "methods", "converged", "least_ess", "largest_rhat", "divergences", "notes")


def migrate(old: Contents, labelled: Arrays) -> Contents:
    """`labelled` holds the arrays of the file's group `posterior`."""
    model, record, rows = (old.description[key] for key in ("model", "record", "rows"))
    formula = parse_formula(model["specification"]["text"], model["specification"]["dot"])
    formula = replace(formula, groups=tuple(replace(group, correlated=False) for group in formula.groups))
    description = _model(model, formula)
    nodes, arrays = _draws(read_model(description), old.arrays, labelled)
    survey = record["survey"]
    description |= {
        "nodes": nodes,
        "run": {key: record[key] for key in _KEPT_FROM_THE_RUN}
        | {"observations": record["nobs"], "draws_asked": record["draws"], "fingerprint": None, "copies": 1},
        "adjustment": survey and survey | {"weights_divided_by": survey["tempering"]},
        "rows": None,
        "patterns": old.description.get("patterns") or _patterns(model, formula),
    }
    if rows:
        index, index_arrays = stored_index.pack(_index(rows, old.arrays))
        description["rows"] = {
            "columns": [{"name": name, "levels": levels} for name, levels in rows["levels"].items()],
            "design": "clustered" if "cluster" in old.arrays else "independent",
            "index": index,
            "copies": 1,
        }
        arrays |= index_arrays
        if survey:
            strata = old.arrays["stratum"].max() + 1
            arrays |= {"unsampled": np.ones(strata), "freedom": np.array([survey["degrees_of_freedom"]])}
    return Contents(description, old.arrays | arrays)


def _model(old: Plain, formula: Formula) -> Plain:
    given, design = old["specification"], old["design"]
    return {
        "formula": describe_formula(formula),
        "learned": {
            "factors": [own | {"residual": _residual(own)} for own in design["codings"]],
            "moments": [
                {"of": json.loads(key), "mean": own[0], "sd": own[1]} for key, own in design["learned"].items()
            ],
            "levels": design["groups"],
        },
        "outcome": {"categories": old["categories"]} | {key: given[key] for key in ("tree", "reference", "keep_empty")},
        "predictors": {
            name: {"levels": own["levels"]}
            if own["levels"]
            else {"range": [own["low"], own["high"]], "mean": own["mean"]}
            for name, own in old["variables"].items()
        },
        "reading": given["recoding"] | old.get("columns", {"titles": {}, "percent": []}),
        "imputations": None,
    } | {key: given[key] for key in ("prior", "counts", "survey")}


def _residual(coding: Plain) -> Plain | None:
    return coding["lower"] and {
        "slopes": coding["lower"],
        "intercept": coding["lower_offset"],
        "sd": coding["lower_spread"],
    }


def _draws(model: Model, arrays: Arrays, labelled: Arrays) -> tuple[list[Plain], Arrays]:
    """Every node had the same blocks, and every coefficient a value for each logit."""
    blocks, raw = blocks_of(model.nodes[0]), labelled["coefficient"].swapaxes(2, 3)  # (chain, draw, term, logit)
    sizes = [span.stop - span.start for _, _, span in blocks]
    raws = np.split(raw, np.cumsum(sizes)[:-1], axis=2)
    # The sampler had the group terms in order of size.
    order = sorted(range(len(blocks)), key=lambda index: sizes[index] if blocks[index][0] else 0)
    sampled = np.split(arrays["coefficients"], np.cumsum([sizes[index] for index in order])[:-1], axis=2)
    for index, own in zip(order, sampled):
        _check_linear(own, raws[index], blocks[index][1].count)

    described = [
        {"by": by, "terms": columns.names, "basis": f"basis{index}", "shared": [False] * columns.count}
        for index, (by, columns, _) in enumerate(blocks)
    ]
    nodes, values = [], []
    for index, node in enumerate(model.nodes):
        values += [own[..., node.fork.logits].reshape(*raw.shape[:2], -1) for own in raws]
        sds = []
        for place, name in enumerate(scale_names(node)):
            scales, scaled = (own[:, :, index, place, None] for own in (arrays["scales"], labelled["sd"]))
            _check_linear(scales[..., None], scaled[..., None], 1)
            values.append(scales)
            sds.append({"term": name, "unit": float(scaled.sum() / scales.sum())})
        nodes.append({"blocks": described, "sds": sds})
    bases = {f"basis{index}": np.eye(columns.count) for index, (_, columns, _) in enumerate(blocks)}
    return nodes, bases | {"draws": np.concatenate(values, axis=2)}


def _check_linear(sampled: np.ndarray, raw: np.ndarray, width: int) -> None:
    """The checksum covers only the sampler's draws. If the others are a linear map of them, they are whole too."""
    sampled, raw = (own.swapaxes(2, 3).reshape(-1, width) for own in (sampled, raw))
    sizes = abs(raw).max(axis=0)
    if np.isfinite(sizes).all():
        blend = raw @ (1 / np.maximum(sizes, np.finfo(float).tiny))
        if abs(blend - sampled @ np.linalg.lstsq(sampled, blend)[0]).max() < 1e-7 * width:
            return
    raise ValueError("its two copies of the draws differ")


def _patterns(model: Plain, formula: Formula) -> Plain:
    """Release 0.1.0 kept none. Its file still shows which numbers have two values: those are scaled by their range."""
    spreads = {factor.bare: own["spread"] for factor, own in zip(formula.factors, model["design"]["codings"])}
    ends = {name: [own["low"], own["high"]] for name, own in model["variables"].items() if own["levels"] is None}
    values = {name: own for name, own in ends.items() if spreads.get(name) == own[1] - own[0]}
    return {"values": values, "quartiles": {}, "commonest": {}, "implied": {}, "derived": []}


def _index(rows: Plain, arrays: Arrays) -> pd.Index:
    if "index_exact" in rows:
        return stored_index.decode(rows["index_exact"])
    name, kind = stored_index.decode_label(rows.get("index_name")), rows["index_type"]
    if "index" in arrays:
        return pd.Index(arrays["index"], name=name)
    index = pd.Index([tuple(label) if isinstance(label, list) else label for label in rows["index"]])
    if kind.startswith("datetime") and "(" in kind:  # a zone that prints as no name
        return pd.to_datetime(index, format="ISO8601", utc=True)
    if kind.startswith(("datetime", "timedelta", "period")) or (kind == "object" and index.nlevels == 1):
        index = index.astype(kind)
    return index if name is None else index.rename(name)
