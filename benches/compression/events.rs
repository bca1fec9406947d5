//! JSON with the mix of repeated names, recurring values and random ids that real events have.

use fastrand::Rng;

const STATES: [&str; 5] = ["created", "paid", "packed", "shipped", "refunded"];
const CITIES: [&str; 6] = [
    "Lisbon",
    "Osaka",
    "Nairobi",
    "Toronto",
    "Cologne",
    "Valparaiso",
];
const PRODUCTS: [&str; 6] = [
    "kettle",
    "desk lamp",
    "rain jacket",
    "notebook",
    "cable",
    "tent",
];

pub fn orders(count: usize) -> Vec<String> {
    let mut rng = Rng::with_seed(1);
    (0..count).map(|index| order(index, &mut rng)).collect()
}

fn order(index: usize, rng: &mut Rng) -> String {
    let items = (0..rng.usize(1..4)).map(|_| {
        serde_json::json!({
            "sku": format!("SKU-{:05}", rng.u32(..3000)),
            "name": rng.choice(PRODUCTS),
            "quantity": rng.u8(1..5),
            "unit_price_cents": rng.u32(199..20_000),
        })
    });
    let items: Vec<_> = items.collect();
    let order = serde_json::json!({
        "event_id": format!("{:032x}", rng.u128(..)),
        "occurred_at_ms": 1_900_000_000_000 + 7 * index as u64 + rng.u64(..7),
        "state": rng.choice(STATES),
        "customer": { "id": rng.u32(..500_000), "city": rng.choice(CITIES), "member": rng.bool() },
        "items": items,
    });
    order.to_string()
}
