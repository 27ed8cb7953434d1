"""Device workers, which run models for the workers that decode and prepare rows."""
