"""The path rules that a model has mined."""

from typing import Any

from folq.api.graph import relation_ids_in
from folq.backends.model import Model
from folq.engine.evidence import PathRule, named_rule
from folq.errors import ModelError
from folq.render.tables import Table


class PathRules(list[PathRule]):
    """They print one to a line, as text that can stand before a query."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return PathRules(found) if isinstance(index, slice) else found

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "# no path rules"

    def _repr_html_(self) -> str:
        rows = [(rule.text, f"{rule.precision:.3g}", f"{rule.support:,}" if rule.support else "") for rule in self]
        return Table(("rule", "precision", "support"), rows, numbers=[1, 2])._repr_html_()


def rules_of(model: Model, relation: str | None) -> PathRules:
    rules = model.backend.path_rules()
    if rules is None:
        hint = "Only the fuzzy model mines them. It is the default of folq.train and folq-train."
        raise ModelError(f"a {model.name} model has no path rules", hint=hint)
    if relation is not None:
        wanted = relation_ids_in(model.relation_names, relation, "model")
        rules = [rule for rule in rules if rule.relation in wanted]
    named = (named_rule(rule, model.relation_names) for rule in rules)
    return PathRules(sorted(named, key=lambda rule: (-rule.precision, -(rule.support or 0), rule.text)))
