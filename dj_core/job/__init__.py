"""What every executor shares: the job, its books and its whole-dataset steps."""
