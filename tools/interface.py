"""What the library offers, as JSON: names, parameters, commands, flags, tasks, models and recipes."""

import argparse
import hashlib
import importlib
import inspect
import json
import pkgutil
from collections.abc import Iterator
from typing import Any

import compgen
from compgen.cli import make_parser
from compgen.experiments.recipes import available_scales, recipe_settings
from compgen.experiments.settings import Recipe
from compgen.registry import BENCHMARKS, MODELS, TASKS
from compgen.reports.studies import STUDIES

Parameter = inspect.Parameter


def plain(value: Any) -> str:
    """A default as text, or `...` if it is not a simple value."""
    return repr(value) if type(value) in (bool, int, float, str, tuple, type(None)) else "..."


def parameters(function: Any) -> list[str]:
    """Such as `["task", "seed=0", "*", "by"]`."""
    listed: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == Parameter.KEYWORD_ONLY and not any(other[0] == "*" for other in listed):
            listed.append("*")
        stars = "*" * (parameter.kind == Parameter.VAR_POSITIONAL) + "**" * (
            parameter.kind == Parameter.VAR_KEYWORD
        )
        default = "" if parameter.default is Parameter.empty else f"={plain(parameter.default)}"
        listed.append(stars + name + default)
    return listed


def is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("compgen.")


def describe(value: Any) -> list[str] | None:
    """The parameters of one of the library's functions or methods; None for anything else."""
    return parameters(value) if inspect.isroutine(value) and callable(value) and is_ours(value) else None


def names() -> Iterator[tuple[str, list[str] | None]]:
    """Every public name as `module:name`, and every public member of a class as `module:class.name`."""
    paths = (module.name for module in pkgutil.walk_packages(compgen.__path__, "compgen."))
    for path in ["compgen", *(path for path in paths if "._" not in path)]:
        module = importlib.import_module(path)
        for name in getattr(module, "__all__", []):
            yield f"{path}:{name}", describe(value := getattr(module, name))
            if not (inspect.isclass(value) and is_ours(value)):
                continue
            if inspect.isfunction(value.__init__) or issubclass(value, tuple):
                constructor = "__new__" if issubclass(value, tuple) else "__init__"
                yield f"{path}:{name}.{constructor}", parameters(getattr(value, constructor))[1:]
            members = {member for base in value.__mro__ if is_ours(base) for member in vars(base)}
            for member in sorted(members):
                if not member.startswith("_") or member == "__call__":
                    yield f"{path}:{name}.{member}", describe(getattr(value, member))


def commands() -> dict[str, dict[str, str]]:
    """For each command, each flag or numbered positional argument, with how it is read."""
    [group] = [action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    found: dict[str, dict[str, str]] = {}
    for command, parser in group.choices.items():
        positional = [action for action in parser._actions if not action.option_strings]
        found[command] = {
            flag: f"{action.dest} nargs={action.nargs} default={action.default} required={action.required}"
            for action in parser._actions
            for flag in action.option_strings or [str(positional.index(action))]
        }
    return found


def recipe_digest(task: str, model: str, scale: str) -> str:
    """A short hash of the settings that differ from their defaults, which a new setting leaves as it is."""
    defaults, settings = (
        Recipe.from_settings(model, given).settings() for given in ({}, recipe_settings(task, model, scale))
    )
    return hashlib.sha256(json.dumps(sorted(settings.items() - defaults.items())).encode()).hexdigest()[:8]


def interface() -> dict[str, Any]:
    return {
        "names": dict(names()),
        "commands": commands(),
        "defaults": {model: Recipe.from_settings(model, {}).settings() for model in MODELS},
        "recipes": {
            task: {
                f"{model} {scale}": recipe_digest(task, model, scale)
                for model in MODELS
                for scale in available_scales(task, model)
            }
            for task in [*TASKS, "folder/any"]
        },
        "tables": dict.fromkeys(STUDIES),
        "benchmarks": dict.fromkeys(BENCHMARKS),
    }
