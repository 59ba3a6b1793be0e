"""For each core operator, a function that writes its part of the program. The table imports every module here."""
