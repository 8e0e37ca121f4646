//! Groups a stream of items into batches, so that each batch can be processed in parallel.

/// Groups `items`, in order, into batches whose total `weight` is about `batch_weight`.
pub fn batches<T>(
    items: impl IntoIterator<Item = T>,
    batch_weight: usize,
    weight: fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter().fuse();
    let mut expected_length = 0;
    std::iter::from_fn(move || {
        let mut batch = Vec::with_capacity(expected_length);
        let mut total_weight = 0;
        while total_weight < batch_weight
            && let Some(item) = items.next()
        {
            total_weight += weight(&item);
            batch.push(item);
        }
        // With a quarter to spare, the next batch rarely has to grow.
        expected_length = batch.len() + batch.len() / 4;
        if batch.is_empty() { None } else { Some(batch) }
    })
}
