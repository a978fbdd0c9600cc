"""Tables of choices among options, in long or wide form, made into one row for each task."""
