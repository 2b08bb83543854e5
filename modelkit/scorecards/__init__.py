"""Scorecards: fitting, scaling, scoring, reasons and reject inference."""
