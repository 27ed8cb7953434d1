"""`dj analyze`: every filter's stats, and a page on which to tune their bounds."""
