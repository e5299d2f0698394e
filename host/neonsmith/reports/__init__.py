"""Results for people and for other tools: tables, an HTML page and exports."""
