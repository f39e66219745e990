"""`tw.profile`: the time of each launch. Only `switch` is loaded until a profile is opened."""
