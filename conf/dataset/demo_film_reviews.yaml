# Model-written.
bundled: film_reviews
text_column: text
label_column: label
ood_test: [demo_captions, demo_news, demo_forum_posts, demo_restaurant_reviews]
