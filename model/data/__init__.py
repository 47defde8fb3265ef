"""From users' files to rows, columns and clean text, for the job, training and evaluation alike."""
