homepage: https://github.com/jianguoz/Few-Shot-Intent-Detection
text_column: text
label_column: label
