"""For executors whose workers another library starts, perhaps on other machines."""
