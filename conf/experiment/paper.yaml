# @package _global_
# The paper's set-up at full size.
max_train: null
max_test: null
