"""The pictures and pages."""
