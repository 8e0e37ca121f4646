/// The items in groups that weigh about `most` each, to be worked on side by side.
pub fn batches<T>(
    items: impl IntoIterator<Item = T>,
    most: usize,
    weight: fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let (mut items, mut usual) = (items.into_iter().fuse(), 0);
    std::iter::from_fn(move || {
        let (mut batch, mut total) = (Vec::with_capacity(usual), 0);
        while total < most
            && let Some(item) = items.next()
        {
            total += weight(&item);
            batch.push(item);
        }
        usual = batch.len() + batch.len() / 4;
        (!batch.is_empty()).then_some(batch)
    })
}
