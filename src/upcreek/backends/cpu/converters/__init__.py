"""For each core operator, a function that writes its steps. The table imports every module here."""
