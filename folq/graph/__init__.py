"""Names, facts and their index. No file is read here."""
