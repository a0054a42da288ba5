# Model-written.
bundled: restaurant_reviews
text_column: text
ood_test: [demo_film_reviews]
