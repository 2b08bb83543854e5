"""Models as files: saved JSON, SQL, PMML and Excel."""
