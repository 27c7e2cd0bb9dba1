rewardline_service:
  resources_servers:
    rewardline_service:
      entrypoint: app.py
      domain: other
      description: Rewards from a Rewardline service
      url: ${oc.env:REWARDLINE_URL,http://127.0.0.1:8400}
rewardline_agent:
  responses_api_agents:
    simple_agent:
      entrypoint: app.py
      resources_server: {type: resources_servers, name: rewardline_service}
      model_server: {type: responses_api_models, name: policy_model}
rewardline_environment:
  environment_servers:
    legacy_agent:
      entrypoint: app.py
      agent_server: {type: responses_api_agents, name: rewardline_agent}
