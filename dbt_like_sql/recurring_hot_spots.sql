-- Places that overheat in two layers or more of a print. A hot spot joins the place of the worst spot within reach:
-- the laser's radius, plus the radius of the larger of the two.
WITH spots AS (
    SELECT
        hot_spots.*,
        layer_summary.laser_radius_px,
        sqrt(hot_spots.area_px / pi()) AS radius_px,
        row_number() OVER (
            PARTITION BY hot_spots.print_id ORDER BY hot_spots.severity DESC, hot_spots.layer, hot_spots.hot_spot
        ) AS rank
    FROM hot_spots
    JOIN layer_summary USING (print_id, layer)
),
linked AS (
    SELECT spot.print_id, spot.rank, min(other.rank) AS worst_neighbour
    FROM spots AS spot
    JOIN spots AS other
        ON other.print_id = spot.print_id
        AND other.rank <= spot.rank
        AND sqrt(pow(other.x - spot.x, 2) + pow(other.y - spot.y, 2))
            <= spot.laser_radius_px + greatest(spot.radius_px, other.radius_px)
    GROUP BY spot.print_id, spot.rank
),
-- One step further, so that a spot which drifts with the part's outline stays one place.
placed AS (
    SELECT own.print_id, own.rank, further.worst_neighbour AS place
    FROM linked AS own
    JOIN linked AS further ON further.print_id = own.print_id AND further.rank = own.worst_neighbour
)
SELECT
    spots.print_id,  -- The print's id
    sum(x * severity) / sum(severity) AS x,  -- Column of the place, weighted by severity [px]
    sum(y * severity) / sum(severity) AS y,  -- Row of the place [px]
    count(DISTINCT layer) AS layers,  -- Layers in which it overheated
    min(layer) AS first_layer,  -- The first of them
    max(layer) AS last_layer,  -- The last of them
    count(*) AS hot_spot_count,  -- Its rows in hot_spots
    max(severity) AS worst_severity,  -- The largest severity among them
    arg_max(layer, severity) AS worst_layer,  -- The layer of that one
    bool_or(is_simulated) AS is_simulated  -- True if the print is simulated
FROM spots
JOIN placed ON placed.print_id = spots.print_id AND placed.rank = spots.rank
GROUP BY spots.print_id, placed.place
HAVING count(DISTINCT layer) >= 2
ORDER BY spots.print_id, layers DESC, worst_severity DESC
