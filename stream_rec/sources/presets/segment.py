"""Segment's calls, with the events of its e-commerce (version 2) and video specifications."""

from stream_rec.sources.presets.preset import Preset

SEGMENT = Preset(
    recognises=lambda record: (
        record.get("type") in ("track", "page", "screen", "identify", "alias", "group")
        and ("anonymousId" in record or "userId" in record)
    ),
    each="properties.products",
    fields={
        "user_id": ["userId", "anonymousId"],
        "anonymous_id": ["previousId", "anonymousId"],
        # No fallback to `sku`: it is another id of the same product, which would become a second item.
        "item_id": ["product_id", "properties.product_id", "properties.asset_id"],
        "event": ["event", "type"],
        "timestamp": ["timestamp", "originalTimestamp"],
        "event_id": ["messageId"],
        "quantity": ["quantity", "properties.quantity"],
        "rating": ["properties.rating"],
        "watched_seconds": ["properties.position"],
        "duration_seconds": ["properties.total_length"],
    },
    names={
        "Product List Viewed": "impression",
        "Product Clicked": "click",
        "Product Viewed": "view",
        "Product Added": "cart",
        "Wishlist Product Added to Cart": "cart",
        "Product Removed": "remove_from_cart",
        "Product Added to Wishlist": "bookmark",
        "Product Removed from Wishlist": "unbookmark",
        "Order Completed": "purchase",
        "Product Reviewed": "rating",
        "Video Content Started": "watch",
        "Video Content Playing": "watch",
        "Video Content Completed": "watch",
    },
    ignore=[
        *("page", "screen", "group", "Product List Filtered", "Product Shared", "Cart Viewed", "Cart Shared"),
        *("Checkout Started", "Order Updated", "Order Refunded", "Order Cancelled"),
        *("Video Ad Started", "Video Ad Playing", "Video Ad Completed"),
    ],
    merge_on=["identify", "alias"],
    ignores_itemless=True,
    attributes_under="traits",
)
