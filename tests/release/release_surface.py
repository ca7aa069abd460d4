"""The interface of whichever TagProp is imported, as nested dictionaries.

A key stands for something that a caller may rely on, so a compatible interface has all the released keys.
The keys in brackets are restrictions, which may only be loosened.
"""

import inspect
import json
import re
from contextlib import suppress
from enum import Enum
from pkgutil import resolve_name

import typer

_LIMITS = {
    "(at least)": ("minimum", "exclusiveMinimum", "minItems", "minLength"),
    "(at most)": ("maximum", "exclusiveMaximum", "maxItems", "maxLength"),
}


def _present(**facts):
    return {name: True for name, holds in facts.items() if holds}


def _required(is_required):
    return {"(required)": True} if is_required else {}


def _plain(default):
    def text(value):
        return value.value if isinstance(value, Enum) else re.sub(r" at 0x\w+", "", str(value))

    return json.loads(json.dumps(default, default=text))


def commands(app):
    group = typer.main.get_command(app)
    return {name: _command(command) for name, command in {"tagprop": group, **group.commands}.items()}


def _command(command):
    context = command.make_context(command.name, [], resilient_parsing=True)
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    found = {f"argument {index}": _flag(argument, context) for index, argument in enumerate(arguments)}
    for option in command.params:
        if option.param_type_name == "option":
            found |= {flag: _flag(option, context) for flag in option.opts}
            found |= {flag: _flag(option, context) | {"turns_off": True} for flag in option.secondary_opts}
    return found


def _flag(parameter, context):
    takes_value = not getattr(parameter, "is_flag", False)
    repeats = parameter.multiple or parameter.nargs == -1
    found = {"takes_value": takes_value} | _present(repeats=repeats)
    found |= _required(True) if parameter.required else {"default": _plain(parameter.default)}
    # Samples show what a type lets through, whatever it is called and however it is checked.
    for sample in ("1", "0.5", "text") if takes_value else ():
        with suppress(typer.BadParameter):
            parameter.process_value(context, [sample] if repeats else sample)
            found[f"accepts {sample}"] = True
    return found


def settings(model):
    document = model.model_json_schema()
    found = _schema(document, document, is_input=True)["object"]["fields"]
    return {name: found[name] | {"default": default} for name, default in model().model_dump().items()}


def routes(document):
    return {
        f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}": _operation(operation, document)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def _operation(operation, document):
    def media(message, is_input):
        return {
            kind: _schema(described.get("schema", {}), document, is_input)
            for kind, described in message.get("content", {}).items()
        }

    body = operation.get("requestBody", {})
    return {
        # The name of a parameter in the path is never sent.
        "parameters": {
            f"{parameter['in']} {index if parameter['in'] == 'path' else parameter['name']}": (
                _schema(parameter["schema"], document, is_input=True) | _required(parameter.get("required"))
            )
            for index, parameter in enumerate(operation.get("parameters", []))
        },
        "body": media(body, is_input=True) | _required(body.get("required")),
        # FastAPI lists an error of its own shape, which is never sent. The real ones are among the answers.
        "response": media(operation["responses"]["200"], is_input=False),
    }


def _schema(schema, document, is_input):
    """A JSON schema by its types, without the names and the titles, which no caller sees."""

    def inner(part):
        return _schema(part, document, is_input)

    found = {"default": schema["default"]} if is_input and "default" in schema else {}
    if "$ref" in schema:
        target = document
        for key in schema["$ref"].split("/")[1:]:
            target = target[key]
        return inner(target) | found
    for alternative in schema.get("anyOf", []):
        found |= inner(alternative)
    if "type" not in schema:
        return found
    details = {f"value {value}": True for value in schema.get("enum", [])}
    if is_input:
        details |= {limit: schema[key] for limit, keys in _LIMITS.items() for key in keys if key in schema}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            details[key] = inner(schema[key])
    for part in schema.get("patternProperties", {}).values():
        details["additionalProperties"] = inner(part)
    for name, part in schema.get("properties", {}).items():
        is_listed = name in schema.get("required", [])
        presence = _required(is_listed) if is_input else _present(always=is_listed)
        details.setdefault("fields", {})[name] = inner(part) | presence
    return found | {schema["type"]: details}


def python_names(names):
    found = {}
    for name in names:
        # A name that is gone is for the comparison to report.
        with suppress(ImportError, AttributeError):
            found[name] = resolve_name(name)
    return {name: python_object(value) for name, value in found.items()}


def python_object(value):
    if hasattr(value, "fn"):  # Deployments and links know a Prefect flow by its name.
        return {"flow": value.name, "parameters": _parameters(value.fn)}
    if not inspect.isclass(value):
        return {"parameters": _parameters(value)}
    members = {name: getattr(value, name, None) for name in dir(value) if not name.startswith("_")}
    return {
        "parameters": _parameters(value),
        "bases": {base.__name__: True for base in value.__mro__ if base.__module__ == "builtins"},
        "members": {
            name: {"parameters": _parameters(member)} if inspect.isroutine(member) else {"attribute": True}
            for name, member in members.items()
        },
    }


def _parameters(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Exceptions and some built-in methods have no signature.
        return {}
    found = {}
    for position, parameter in enumerate(parameters):
        kind = parameter.kind
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found[kind.description] = {}
            continue
        found[parameter.name] = (
            ({} if kind is parameter.KEYWORD_ONLY else {"position": position})
            | _present(by_keyword=kind is not parameter.POSITIONAL_ONLY)
            | (
                _required(True)
                if parameter.default is parameter.empty
                else {"default": _plain(parameter.default)}
            )
        )
    return found
