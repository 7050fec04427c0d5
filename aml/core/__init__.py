"""The data model, validation, limits and errors that every other package uses."""
