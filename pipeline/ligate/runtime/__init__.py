"""What runs any stage: engines, saved results, progress, measurements, options and provenance."""
