"""Help that lists what the registries hold. They are loaded only when help is shown."""

from typing import Any

from typer.core import TyperCommand


class ListingCommand(TyperCommand):
    """A flag's help may hold {formats}, {variants} or {descriptor_sets}."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        from tagprop.export.registry import FORMATS
        from tagprop.features.choice import set_names
        from tagprop.model.variants import VARIANTS

        lists = {"formats": list(FORMATS), "variants": list(VARIANTS), "descriptor_sets": set_names()}
        for parameter in self.params:
            if text := getattr(parameter, "help", None):
                vars(parameter)["help"] = text.format_map(
                    {name: ", ".join(names) for name, names in lists.items()}
                )
        super().format_options(ctx, formatter)
