"""Starting Hydra, and turning its failures into messages."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from latent_ood.backbone.ranks import HelperRankDone
from latent_ood.cli import show_log
from latent_ood.cli.arguments import as_overrides
from latent_ood.cli.folders import FolderCheck, Refusal, in_sweep
from latent_ood.cli.sweeps import Sweep
from latent_ood.core.conf import CONF
from latent_ood.core.environment import environment
from latent_ood.core.errors import LatentOODError, first_line, suggestion

_OVERRIDE = re.compile(r"[^-][^=]*=|~\w")


def launch(command: str, arguments: list[str]) -> None:
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    _refuse_shadowed_configs(arguments)
    # Hydra's parser wants the overrides in one run, so its flags go last.
    overrides = as_overrides([item for item in arguments if _OVERRIDE.match(item)], sweeping)
    flags = [item for item in arguments if not _OVERRIDE.match(item)]
    sweep = Sweep()
    FolderCheck.on_sweep = sweep.start
    refused: list[Exception] = []

    def job(config: DictConfig) -> Any:
        show_log()
        try:
            if unset := OmegaConf.missing_keys(config):
                raise LatentOODError(f"latent-ood {command} needs {', '.join(f'{key}=' for key in sorted(unset))}.")
            _refuse_unread_additions(config, command)
            from latent_ood.cli import jobs

            with sweep.job(config):
                return getattr(jobs, command)(config, sweep)
        except HelperRankDone:
            return None
        except Exception as error:
            if in_sweep():
                sweep.note_failure(error)
            elif isinstance(error, LatentOODError | BrokenPipeError):
                return refused.append(error)  # Raised through Hydra, it would get a preamble.
            raise

    try:
        with _as_hydra_expects(overrides + flags):
            hydra.main(config_path=str(CONF), config_name=command, version_base="1.3")(job)()
    except Refusal as refusal:
        raise refusal.args[0] from None
    except (HydraException, OmegaConfBaseException) as error:
        raise LatentOODError(_explained(error, command)) from error
    except KeyboardInterrupt:
        sweep.finish(interrupted=True)
        raise
    except Exception as error:
        sweep.finish()  # Hydra skips its own end-of-sweep callback when a job raises.
        if isinstance(error, OSError) and error.filename:
            raise LatentOODError(f"Cannot use {error.filename}: {error.strerror}. Choose another place.") from error
        raise
    sweep.finish()
    if refused:
        raise refused[0]


@contextmanager
def _as_hydra_expects(arguments: list[str]) -> Iterator[None]:
    """Hydra reads `sys.argv`, and prints a traceback and exits unless told to let errors through."""
    argv, sys.argv = sys.argv, [sys.argv[0], *arguments]
    try:
        with environment({"HYDRA_FULL_ERROR": "1"}):
            yield
    finally:
        sys.argv = argv


def _refuse_shadowed_configs(arguments: list[str]) -> None:
    """Hydra would use the built-in one of two configs with the same name, and say nothing."""
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, _, value = argument.partition("=")
        if flag in ("--config-dir", "-cd"):
            folder = Path(value or following)
            for file in folder.glob("*/*.yaml"):
                if (CONF / file.relative_to(folder)).exists():
                    raise LatentOODError(f"{file} has the name of a built-in config, which would win. Rename it.")


def _refuse_unread_additions(config: DictConfig, command: str) -> None:
    """Hydra accepts any `+key=value`, and a key that nothing reads would be ignored in silence."""
    added = [item for item in HydraConfig.get().overrides.task if item.startswith("+")]
    if not (keys := {re.split("[.=@]", item.lstrip("+"))[0] for item in added} - {"hydra", "experiment"}):
        return
    files = [CONF / f"{command}.yaml"]
    files += [CONF / f"{name}.yaml" for name in ("sources", "measuring", "guarding", "reading")]
    known = _keys_in(files) | set(HydraConfig.get().runtime.choices)
    for key in sorted(keys - known):
        if "${" + key not in OmegaConf.to_yaml(config):
            mend = " To measure on validation rows, use split=validation." * (key == "splits")
            raise LatentOODError(
                f"{key!r} is not a setting of {command}, and nothing reads it.{mend or suggestion(key, known)}"
            )


def _keys_in(files: list[Path]) -> set[str]:
    return {key for file in files for key in re.findall(r"^ *(\w+):", file.read_text("utf-8"), re.MULTILINE)}


def _settings(command: str, group: str) -> list[str]:
    """The keys that `command` takes, and those that any option of `group` has."""
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose(command, return_hydra_config=True)
    keys = {*map(str, config), *config.hydra.runtime.choices}
    if group in keys and OmegaConf.is_dict(config.get(group)):
        options = _keys_in(sorted((CONF / group).glob("*.yaml"))) if group != "backbone" else ()
        keys |= {f"{group}.{key}" for key in (*config[group], *options)}
    return sorted(keys)


def _explained(error: Exception, command: str) -> str:
    message = str(error).strip()
    if match := re.search(r"Could not find '([\w/]+)/([^']+)'", message):
        group, name = match.groups()
        options = getattr(error, "options", None) or []
        other = " Any other model is backbone.name=<hub id or folder>." * (group == "backbone")
        return f"{group} {name!r} is not a preset.{suggestion(name, options)} Choose from {', '.join(options)}.{other}"
    if match := re.search(r"Could not override '([^']+)'", message):
        group, _, key = match[1].rpartition(".")
        keys = _keys_in(sorted((CONF / group).glob("*.yaml"))) if group in ("detector", "aggregation") else set()
        hint = f" It may belong to another {group}." if key in keys else suggestion(match[1], _settings(command, group))
        return f"{match[1]!r} is not a setting of {command}.{hint} See latent-ood {command} --help."
    return first_line(error) + ". Settings are key=value, and a sweep over several values needs -m."
