"""From finished runs to tables, figures, a page and dashboards."""
