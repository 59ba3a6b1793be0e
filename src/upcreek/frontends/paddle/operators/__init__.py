"""The definitions, a family to a module. The registry imports every module here."""
