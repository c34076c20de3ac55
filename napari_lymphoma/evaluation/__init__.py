"""How well a recipe or a model does on data that it has not met."""
