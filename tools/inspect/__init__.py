"""`svmpc inspect`: `facts` says what a model holds, and `drawing` shows it."""
