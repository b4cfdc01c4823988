"""Questions about results: figures, single records, comparisons, sweeps and exports."""
