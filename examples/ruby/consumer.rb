require "bunny"
require "json"

ACTIVITIES = { "render" => ->(document) { { title: document.fetch("title").upcase } } }

channel = Bunny.new(ENV.fetch("AMQP_URL")).start.create_channel
channel.prefetch(1)
channel.queue(ENV.fetch("AMQP_QUEUE"), passive: true).subscribe(manual_ack: true, block: true) do |delivery, request, body|
  answer = begin
    { result: ACTIVITIES.fetch(request.type).call(JSON.parse(body)) }.to_json
  rescue => error
    { error: { name: error.class.name, message: error.message } }.to_json
  end
  channel.default_exchange.publish(answer, routing_key: request.reply_to, correlation_id: request.correlation_id)
  channel.ack(delivery.delivery_tag)
end
